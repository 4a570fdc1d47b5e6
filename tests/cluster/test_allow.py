"""`allow ... -- COMMAND`, beside other people's approvals."""

import json
import signal

import pytest
from support import NODES, OPS, overrides, settled_history

from harness import maps
from harness.processes import Daemon, wait_for

DRY = "?dryRun=All"


def holding(guard, folder, *arguments):
    """Runs until its file appears."""
    script = f"touch {folder}/started; until [ -e {folder}/done ]; do sleep 0.05; done"
    folder.mkdir()
    return Daemon([guard.binary, "allow", *arguments, "--", "sh", "-c", script], folder / "log", guard.cluster.env)


def started(*runs):
    for running in runs:
        running.wait_for("the command", running.log.with_name("started").exists)


def finish(running):
    running.log.with_name("done").touch()
    assert running.process.wait(60) == 0, running.log.read_text()


def test_pipelines_at_once_keep_each_others_approvals_and_one_from_git(guard, cluster, tmp_path):
    def apply(annotations):
        manifest = maps.config_map(maps.GOOD + "".join(map(maps.node, names)), annotations)
        cluster.kubectl("apply", "--server-side", "--force-conflicts", "-f-", stdin=json.dumps(manifest))

    def may_go():
        without = {name: maps.GOOD + "".join(maps.node(n) for n in names if n != name) for name in names}
        return "".join(name for name in names if cluster.write_roles(without[name], query=DRY).status == 200)

    names, from_git = "abcdg", {maps.ALLOW_REMOVAL: maps.ROLE + "g"}
    apply(from_git)
    runs = [holding(guard, tmp_path / name, maps.ROLE + name, maps.ROLE + "d") for name in "abc"]
    started(*runs)
    assert may_go() == "abcdg"
    for running, left in zip(runs, ("bcdg", "cdg", "g"), strict=True):
        finish(running)
        assert may_go() == left
    assert overrides(cluster) == from_git
    apply({})
    assert overrides(cluster) == {}, "its field manager can still remove it"


def test_an_expired_approval_is_neither_revived_nor_in_the_way(guard, cluster, tmp_path):
    expired = {maps.ALLOW_REMOVAL: OPS, maps.ALLOW_UNTIL: "2020-01-01T00:00:00Z"}
    cluster.write_roles(maps.GOOD, expired)
    with holding(guard, tmp_path / "run", NODES) as running:
        started(running)
        assert [cluster.write_roles(roles, query=DRY).status for roles in (maps.NO_NODES, "[]")] == [200, 403]
        finish(running)
    assert overrides(cluster) == expired
    cluster.shell(f"kubectl annotate cm aws-auth -n kube-system --overwrite {maps.ALLOW_REMOVAL}={NODES}")
    assert cluster.write_roles(maps.NO_NODES, query=DRY).status == 200


def test_a_used_up_approval_is_armed_again_only_for_those_whom_allow_names(guard, cluster, tmp_path):
    def roles(names):
        return maps.GOOD + "".join(map(maps.node, names))

    def may_go():
        writes = {name: cluster.write_roles(roles("abc".replace(name, "")), query=DRY) for name in "abc"}
        return "".join(name for name, write in writes.items() if write.status == 200)

    def shown_as_approved():
        return "".join(row["arn"][-1] for row in guard.report("show")["principals"] if row["removalApproved"])

    endless = {maps.ALLOW_REMOVAL: " ".join(maps.ROLE + name for name in "abc")}
    for names in "abc", "c", "abc":
        assert cluster.write_roles(roles(names), endless).status == 200
    settled_history(guard, 4)
    wait_for("both replicas to know that it is used up", lambda: all(may_go() == "c" for _ in range(5)))
    assert shown_as_approved() == "c"

    with holding(guard, tmp_path / "run", maps.ROLE + "a") as running:
        started(running)
        assert (may_go(), shown_as_approved()) == ("ac", "ac")
        finish(running)
    assert overrides(cluster) == endless
    # A later version proves that the history has taken in the run's writes to the annotations.
    cluster.write_roles(roles("abc") + maps.entry("dev", "dev", "dev"), endless)
    settled_history(guard, 5)
    assert (may_go(), shown_as_approved()) == ("c", "c")

    guard.command("allow", maps.ROLE + "b")
    assert may_go() == "b"


def test_a_plain_allow_says_what_it_replaces_and_leaves_a_run_alone(guard, cluster, tmp_path):
    assert "replaces" not in guard.command("allow", maps.ROLE + "earlier").stdout
    with holding(guard, tmp_path / "run", NODES, "--for=4s") as running:
        started(running)
        assert f"replaces the approval of {maps.ROLE}earlier (until" in guard.command("allow", OPS).stdout
        first = overrides(cluster)
        wait_for("a renewal", lambda: overrides(cluster) != first)
        assert cluster.write_roles("[]", query=DRY).status == 200
        finish(running)
    assert overrides(cluster)[maps.ALLOW_REMOVAL] == OPS
    assert guard.report("allow", "--clear")["replaced"]["allowRemoval"] == OPS


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_reaches_the_command_and_the_approval_goes(release, cluster, tmp_path, stop):
    with holding(release, tmp_path / "run", NODES) as running:
        started(running)
        running.process.send_signal(stop)
        assert running.process.wait(60) == 128 + stop
    assert overrides(cluster) == {}


def test_the_command_keeps_its_input_output_and_status(release, cluster):
    result = release.command("allow", NODES, "--", "sh", "-c", "cat; exit 7", stdin="text", check=False)
    assert (result.returncode, result.stdout) == (7, "text")
    missing = release.command("allow", NODES, "--", "no-such-program", check=False)
    assert missing.returncode == 2 and "no-such-program" in missing.stderr and overrides(cluster) == {}
    release.command("allow", "*", "--", "kubectl", "delete", "cm", "aws-auth", "-n", "kube-system")
    assert release.command("allow", NODES, "--", "echo", "ran").stdout == "ran\n"


def test_what_may_not_be_read_is_not_checked(release, cluster, tmp_path):
    cluster.kubectl("create", "serviceaccount", "nobody", check=False)
    kubeconfig = cluster.kubeconfig_for("nobody", cluster.kubectl("create", "token", "nobody").stdout.strip())
    (tmp_path / "plan.json").write_text(json.dumps({"format_version": "1.2", "resource_changes": []}))
    plan = ["plan", tmp_path / "plan.json", "--live"]
    assert release.report(*plan, "--kubeconfig", kubeconfig)["notChecked"][:2] == ["map", "rbac"]
    cluster.kubectl("delete", "cm", "aws-auth", "-n", "kube-system")
    assert release.report(*plan)["notChecked"][0] == "access_entries", "a missing map is an empty one"
