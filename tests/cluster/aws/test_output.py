"""Each command's text, on a terminal of 80 columns and in a pipe."""

import csv
import io
import json
import re

import pytest
from support import flushed, settled_history

from harness import maps
from harness.paths import ROOT
from harness.processes import run
from harness.terminal import on_a_terminal

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
PROGRESS = re.compile(r"\r\x1b\[K[^\r\n]*?(?=\r)|\r\x1b\[K")
PROGRAMS = r"kubectl (?:annotate|delete)|aws (?:eks|iam|cloudtrail)|aws-auth-guard (?:add|allow|restore|migrate)"
COMMAND = rf"(?:{PROGRAMS}|terraform import|\w+=\$\(aws|while \[) .*"
LONG = "a-role-whose-name-is-nearly-as-long-as-iam-allows-it-to-be-0123"
STRANGER = "arn:aws:iam::444455556666:role/stranger"


@pytest.fixture
def troubled(cloud, release):
    """Long names, a defect, a formula, a role elsewhere, a denial and an open loss. Gives an admin's environment."""
    wide = maps.entry(LONG, "u" * 100, *(f"team-{n}-of-many" for n in range(9)))
    odd = maps.admin("team/path") + f"- {{rolearn: '{STRANGER}', username: '=1+1', groups: [view]}}\n"
    cloud.account.role(LONG, "/a/path/")
    cloud.eks.node_group("spot", cloud.account.role(f"n{LONG}"))
    cloud.write(maps.GOOD + wide + odd + maps.node(f"n{LONG}"))
    release.install(replicaCount=1).wait_for_status(None)
    settled_history(release, 1)
    assert cloud.cluster.write_roles(maps.NO_NODES, user="a-pipeline-" * 9).status == 403
    release.unregister()
    cloud.write(maps.GOOD + wide + odd)
    settled_history(release, 2)
    flushed(release)
    return {**cloud.env(cloud.ops), "KUBECONFIG": str(cloud.kubeconfig())}


def is_one_thing_to_paste(line):
    words = line.strip().removeprefix("- ").removeprefix("+ ").removeprefix("~ ").removeprefix("# ")
    return re.fullmatch(COMMAND, words) or ("arn:" in words and " " not in words)


def test_every_command_fits_a_terminal_and_leaves_a_pipe_plain(cloud, release, troubled, tmp_path):
    (tmp_path / "new.json").write_text(json.dumps(maps.config_map(maps.NO_NODES)))
    record = release.report("audit", "--verdict=denied")[0]["name"]
    in_aws = ["--cluster=prod", "--no-kubeconfig"]
    commands = [
        ["check", tmp_path / "new.json"],
        ["show"],
        ["show", "--aws", *in_aws],
        ["show", "--at=1"],
        ["plan", ROOT / "tests/plans/entries-leave-the-map.json"],
        ["plan", ROOT / "tests/cases/plans/cluster-replaced-by-module-upgrade.json"],
        ["plan", tmp_path / ("no-such-file-" * 9)],
        ["status"],
        ["allow", maps.ROLE + LONG, "--", "true"],
        ["audit", "--all"],
        ["audit", record],
        ["history"],
        ["restore", "--dry-run"],
        ["add", maps.ROLE + LONG, "--as=admin", "--dry-run"],
        ["doctor", *in_aws],
        ["migrate", *in_aws],
        ["rescue", "--dry-run", "--principal", maps.ROLE + LONG, *in_aws],
        ["watch", "--once", *in_aws],
        ["explain"],
        ["explain", "cluster_replaced"],
        ["serve", "--standalone", "--listen=not-an-address"],
        ["completions", "--help"],
        ["--help"],
        ["plan", "--help"],
        *([name, "--all-contexts"] for name in ("status", "show", "doctor", "migrate", "audit")),
    ]
    listed = re.findall(r"^  ([a-z]+) ", run(cloud.binary, "--help").stdout, re.MULTILINE)
    assert {command[0] for command in commands} >= set(listed) - {"help"}
    for command in commands:
        own = {} if "--no-kubeconfig" in command or command[0] in ("doctor", "migrate") else cloud.cluster.env
        piped = run(cloud.binary, *command, env=troubled | own, check=False)
        status, shown = on_a_terminal(cloud.binary, *command, env=troubled | own)
        assert status == piped.returncode and "\x1b" not in piped.stdout + piped.stderr, (command, piped)
        lines = COLOUR.sub("", PROGRESS.sub("", shown)).splitlines()
        assert lines and [line for line in lines if len(line) > 80 and not is_one_thing_to_paste(line)] == [], command
        arns = set(re.findall(r"arn:aws:[\w:/-]*\w", piped.stdout))
        to_paste = re.findall(rf"(?:^ *|: )({COMMAND})", piped.stdout, re.MULTILINE)
        # The end of an approval differs from run to run.
        assert [text for text in [*arns, *to_paste] if text.split("allow-until")[0] not in shown] == [], command


def test_severity_has_colour_unless_it_is_switched_off(built, cloud):
    command = [cloud.binary, "plan", ROOT / "tests/cases/plans/cluster-replaced-by-module-upgrade.json"]
    _, shown = on_a_terminal(*command, env={})
    assert "\x1b[31mBLOCKED\x1b[0m cluster_replaced" in shown and "\x1b[33mWARNING\x1b[0m" in shown
    for off in {"NO_COLOR": "1"}, {"TERM": "dumb"}:
        assert on_a_terminal(*command, env=off) == (1, COLOUR.sub("", shown))
    assert "\x1b" not in run(*command, env={"CLICOLOR_FORCE": "1"}, check=False).stdout
    assert json.loads(on_a_terminal(*command, "--output=json", env={})[1])["passed"] is False


def test_what_was_not_checked_is_named_and_csv_drops_nothing(cloud, troubled, tmp_path):
    assert (
        f"Not checked: {STRANGER} in another account's IAM."
        in run(cloud.binary, "doctor", env=troubled, check=False).stdout
    )

    def sheet(*arguments, status, **env):
        result = run(cloud.binary, *arguments, "--output=csv", env=troubled | env, check=False)
        assert result.returncode == status, result
        return list(csv.DictReader(io.StringIO(result.stdout)))

    doctor, show = (
        {row["arn"]: row for row in sheet(name, status=status)} for name, status in (("doctor", 1), ("show", 0))
    )
    for rows in doctor, show:
        ops = rows[maps.ROLE + "ops"]
        assert (ops["by"], ops["admin"], ops["node"], rows[STRANGER]["username"]) == ("map", "true", "false", "'=1+1")
        assert "map_defect: " in rows[maps.ROLE + "team/path"]["findings"]
    assert (doctor[STRANGER]["works"], doctor[STRANGER]["notChecked"]) == ("not checked", "iam")
    assert (doctor[f"{maps.ROLE}n{LONG}"]["severity"], doctor[""]["findings"].split(":")[0]) == (
        "error",
        "guard_not_protecting",
    )

    config = json.loads(cloud.kubectl(cloud.ops, "config", "view", "--raw", "-ojson").stdout)
    [own] = config["contexts"]
    config["contexts"].append({"name": "broken", "context": {"cluster": "none", "user": "none"}})
    (tmp_path / "fleet").write_text(json.dumps(config))
    for name, rows in ("doctor", doctor), ("show", show):
        *read, unread = sheet(name, "--all-contexts", status=2, KUBECONFIG=str(tmp_path / "fleet"))
        assert {(row["context"], row["arn"]) for row in read} == {(own["name"], arn) for arn in rows}
        assert unread["context"] == "broken" and unread["error"]
