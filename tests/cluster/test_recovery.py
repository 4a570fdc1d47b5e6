"""The history, and getting a good map back."""

import json
import subprocess

from support import NODES, settled_history

from harness import maps
from harness.control_plane import AWS_AUTH
from harness.processes import wait_for


def outcomes(guard, versions):
    return [step["outcome"] for step in settled_history(guard, versions)]


def test_a_wipe_with_the_webhook_removed_is_detected_and_restored(guard, cluster):
    cluster.write_roles(maps.GOOD + maps.viewer("dev"))
    guard.unregister()
    cluster.write_roles(maps.NO_NODES)
    cluster.kubectl("delete", "cm", "aws-auth", "-n", "kube-system")
    assert outcomes(guard, 4) == ["harmless", "harmless", "unguarded", "unguarded"]
    wait_for("the metric", lambda: guard.metric("unreviewed_changes_total", verdict="unguarded") == 2)
    assert [record["count"] for record in guard.report("audit", "--verdict", "unguarded")] == [1, 1]
    assert guard.metric("node_roles") == 0
    assert f"- {NODES}" in guard.command("history").stdout

    assert f"+ {NODES}" in guard.command("restore", "--dry-run").stdout
    assert guard.command("restore", stdin="n\n", check=False).returncode == 1
    assert "--yes" in guard.command("restore", check=False).stderr
    assert cluster.stored() is None
    guard.command("restore", stdin="y\n")
    assert cluster.stored()["data"] == {"mapRoles": maps.GOOD + maps.viewer("dev")}
    assert guard.report("restore")["result"] == "unchanged"
    saved = guard.command("history", "2").stdout
    assert guard.command("check", "-", stdin=saved).stdout.startswith("allowed\n\nNot checked: the access entries")


def test_a_loss_that_the_guard_let_through_never_pages(guard, cluster):
    cluster.write_roles(maps.GOOD + "".join(maps.node(name) for name in "abc"))
    assert cluster.write_roles(maps.GOOD + maps.node("a") + maps.node("b"), user="eks:node-manager").status == 200
    guard.command("allow", maps.ROLE + "team/b")
    assert cluster.write_roles(maps.GOOD + maps.node("a"), {maps.ALLOW_REMOVAL: None}).status == 200
    assert cluster.write_roles(maps.GOOD, {maps.BREAK_GLASS: "now"}).status == 200
    assert outcomes(guard, 5) == ["harmless", "harmless", "approved", "approved", "approved"]
    assert guard.metric("unreviewed_changes_total") == 0
    assert guard.report("restore")["result"] == "unchanged"

    # An earlier pass for the same role excuses nothing later.
    cluster.write_roles(maps.GOOD + maps.node("c"))
    guard.unregister()
    cluster.write_roles(maps.GOOD)
    assert outcomes(guard, 7)[5:] == ["harmless", "unguarded"]


def test_changes_made_while_no_replica_ran(guard, cluster):
    settled_history(guard, 1)
    guard.kill_pods()
    assert cluster.write_roles(maps.NO_NODES, {maps.BREAK_GLASS: "incident 7"}).status == 200
    guard.start_pods()
    assert outcomes(guard, 2)[1] == "approved"
    assert guard.report("audit")[0]["overrides"] == {maps.BREAK_GLASS: "incident 7"}
    wait_for("the metric", lambda: guard.metric("unreviewed_changes_total", verdict="overridden") == 1)

    guard.kill_pods()
    guard.unregister()
    cluster.write_roles("[]")
    guard.start_pods()
    assert outcomes(guard, 3)[2] == "unguarded", "the break-glass that is still there is spent"


def test_restore_with_the_guard_down(guard, cluster):
    settled_history(guard, 1)
    guard.kill_pods()
    cluster.write_roles(maps.NO_NODES, user="eks:node-manager")
    guard.command("restore", "--yes")
    stored = cluster.stored()
    assert stored["data"]["mapRoles"] == maps.GOOD and maps.BREAK_GLASS not in stored["metadata"]["annotations"]


def test_restore_refuses_to_drop_later_access_or_to_overwrite_a_change(guard, cluster):
    cluster.write_roles(maps.GOOD + maps.node("spot"))
    refusal = guard.command("restore", "1", "--yes", check=False)
    assert refusal.returncode == 1 and maps.ROLE + "spot" in refusal.stdout and "--allow-loss" in refusal.stdout

    command = [guard.binary, "restore", "1", "--allow-loss", "--kubeconfig", cluster.kubeconfig]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as asking:
        next(line for line in asking.stderr if "[y/N]" in line)
        cluster.write_roles(maps.GOOD + maps.node("spot") + maps.viewer("dev"))
        assert "changed meanwhile" in asking.communicate("y\n")[0] and asking.returncode == 1

    guard.command("restore", "1", "--yes", "--allow-loss")
    stored = cluster.stored()
    assert stored["data"]["mapRoles"] == maps.GOOD and "aws-auth-guard.io" not in json.dumps(
        stored["metadata"]["annotations"]
    )


def test_the_history_names_a_writer_only_on_evidence(guard, cluster):
    cluster.request("PATCH", AWS_AUTH + "?fieldManager=eksctl", {"data": {"mapUsers": "[]"}})
    cluster.write_roles(maps.GOOD + maps.viewer("dev"), query="?fieldManager=Terraform")
    cluster.request("PATCH", AWS_AUTH + "?fieldManager=remover", {"data": {"mapUsers": None}})
    assert [step["fieldManager"] for step in settled_history(guard, 4)[1:]] == ["eksctl", "Terraform", None]
