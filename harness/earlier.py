"""The binaries of earlier releases, built from Git once and then kept."""

import shutil
import tempfile
from pathlib import Path

from harness.paths import ROOT, TARGET
from harness.processes import run
from harness.release import NAME

CACHE = TARGET / "earlier"


def earlier_binary(commit: str) -> Path:
    """It is built as the image's is, without the commands that need AWS."""
    binary = CACHE / f"{NAME}-{commit}"
    if not binary.exists():
        with tempfile.TemporaryDirectory() as source:
            run("bash", "-o", "pipefail", "-c", 'git archive "$0" | tar -xC "$1"', commit, source, cwd=ROOT)
            build = ["cargo", "build", "--locked", "--no-default-features"]
            run(*build, cwd=Path(source), env={"CARGO_TARGET_DIR": str(CACHE)}, seconds=3600)
        shutil.copy(CACHE / "debug" / NAME, binary)
    return binary
