"""The README's commands, as written. `cargo test` runs its example on files, and test_demo.py its denial."""

import os
import re

import pytest

from harness.paths import DEBUG_BINARY, ROOT
from harness.processes import run, wait_for


def written(start):
    [command] = re.findall(rf"^{start}.*", (ROOT / "README.md").read_text().replace("\\\n", ""), re.MULTILINE)
    return command


def test_the_chart_installs_in_warn_mode_and_status_says_so(release, cluster):
    env = {**cluster.env, "REPOSITORY": "example.test/guard", "PATH": f"{DEBUG_BINARY.parent}:{os.environ['PATH']}"}
    run("bash", "-c", written("helm install"), env=env, cwd=ROOT)
    release.serve()
    release.start_pods(1)
    status = written("aws-auth-guard status")
    wait_for("warn mode", lambda: "in warn mode" in run("bash", "-c", status, env=env, check=False).stdout)


@pytest.mark.slow
def test_the_command_line_installs(tmp_path):
    run("bash", "-c", written("cargo install"), env={"CARGO_INSTALL_ROOT": str(tmp_path)}, cwd=ROOT, seconds=3600)
    assert "doctor" in run(tmp_path / "bin/aws-auth-guard", "--help").stdout
