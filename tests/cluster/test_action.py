"""The GitHub Action's step, as a runner would start it."""

import json
import os
import re

import pytest
import yaml

from harness import maps
from harness.paths import DEBUG_BINARY, ROOT
from harness.processes import run


@pytest.fixture
def action(built, tmp_path):
    def action(**inputs):
        [step] = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
        env = {name: inputs[re.search(r"inputs\.(\w+)", value)[1]] for name, value in step["env"].items()}
        env |= {"GITHUB_ACTION_PATH": str(ROOT), "PATH": f"{DEBUG_BINARY.parent}:{os.environ['PATH']}"}
        env |= {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary"), "GITHUB_OUTPUT": str(tmp_path / "output")}
        (tmp_path / "summary").touch()
        result = run("bash", "-eo", "pipefail", "-c", step["run"], env=env, cwd=tmp_path, check=False)
        assert (tmp_path / "output").read_text() == f"status={result.returncode}\n"
        return result, (tmp_path / "summary").read_text()

    return action


@pytest.mark.parametrize(("roles", "status"), [(maps.NO_NODES, 1), (maps.GOOD + maps.viewer("new"), 0)])
def test_the_summary_is_the_markdown_report_and_the_step_exits_as_check_does(action, tmp_path, roles, status):
    files = {"old map.json": maps.GOOD, "$(touch ran) *.json": roles}
    for name, text in files.items():
        (tmp_path / name).write_text(json.dumps(maps.config_map(text)))
    result, summary = action(command="check", arguments="\r\n\n  ".join(files) + "\n")
    assert result.returncode == status and not (tmp_path / "ran").exists()
    report = run(DEBUG_BINARY, "check", *files, "--output=markdown", cwd=tmp_path, check=False).stdout
    expiry = re.compile(r"\d\d\d\d-\d\d-\d\dT[\d:]+Z")
    assert expiry.sub("", summary) == expiry.sub("", report)
    assert re.fullmatch(r"::stop-commands::(\w{32})\n" + re.escape(summary) + r"::\1::\n", result.stdout)


def test_a_plan_takes_flags(action):
    result, summary = action(command="plan", arguments=f"{ROOT}/tests/plans/admin-policy-removed.json\n--strict")
    assert result.returncode == 1 and "admin_access_entry_lost" in summary


def test_the_summary_says_why_it_could_not_run(action):
    result, summary = action(command="plan", arguments="<b>missing.json")
    assert result.returncode == 2 and "could not run" in summary
    assert re.search(r"^    .*<b>missing.json", summary, re.MULTILINE)


def test_no_command_that_writes_is_run(action):
    result, summary = action(command="restore", arguments="--yes")
    assert (result.returncode, summary) == (2, "") and "must be plan or check" in result.stdout


def test_check_takes_a_template_and_a_cdk_out_folder(action, tmp_path):
    old = ROOT / "tests/cases/templates/entries.yaml"
    (tmp_path / "cdk.out").mkdir()
    (tmp_path / "cdk.out/Eks.yaml").write_text(old.read_text().replace("RoleName: ops", "RoleName: !Ref Stage"))
    artifact = {"type": "aws:cloudformation:stack", "properties": {"templateFile": "Eks.yaml"}}
    (tmp_path / "cdk.out/manifest.json").write_text(json.dumps({"artifacts": {"Eks": artifact}}))
    result, summary = action(command="check", arguments=f"{old}\ncdk.out\n--parameter\nStage=dev")
    assert result.returncode == 1 and "admin_access_entry_lost" in summary
