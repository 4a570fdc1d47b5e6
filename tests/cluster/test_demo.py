import sys
from pathlib import Path

from harness.paths import ROOT
from harness.processes import Daemon, run


def test_the_demo_runs_stays_up_and_leaves_nothing_behind(built, tmp_path):
    with Daemon([sys.executable, "-m", "harness.demo", "--keep"], tmp_path / "log", {"PYTHONPATH": str(ROOT)}) as demo:
        output = demo.wait_for("the tour", lambda: "kubectl edit" in (text := demo.log.read_text()) and text, 240)
        export = next(line for line in output.splitlines() if line.startswith("export "))
        assert "Protected" in run("bash", "-c", f"{export}; aws-auth-guard status").stdout
        pid = demo.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        demo.process.terminate()
        assert demo.process.wait(60) == 0
    assert len(children) == 5 and not any(Path(f"/proc/{child}").exists() for child in children)
    assert "(Unauthorized)" in output and "You are in" in output
    assert "NOT healthy: a loss is open" in output and "Failed: a loss is open" in output
    assert '"bindings.aws-auth-guard.io" denied the request' in output
    assert "denied the request: this write would make an admin who is not allowed" in output
    readme = (ROOT / "README.md").read_text()
    denial = readme[readme.index("Error from server") : readme.index(" --resource-version")]
    assert denial in output, "the README shows a real denial"
