"""Where things are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CHART = ROOT / "charts" / "aws-auth-guard"
TOOLS = ROOT / ".tools"
CONDA = TOOLS / "conda"
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
DEBUG_BINARY = TARGET / "debug" / "aws-auth-guard"
RELEASE_BINARY = TARGET / "dist" / "aws-auth-guard"
# As in the image.
SERVER_BINARY = TARGET / "dist" / "aws-auth-guard-static"
