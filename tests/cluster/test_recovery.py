"""The history, and getting a good map back."""

import json
import subprocess

from support import NODES, OPS, flushed, overrides, settled_history

from harness import maps
from harness.control_plane import AWS_AUTH
from harness.processes import wait_for


def outcomes(guard, versions):
    return [step["outcome"] for step in settled_history(guard, versions)]


def mapped(guard):
    return [each["arn"].removeprefix(maps.ROLE) for each in guard.report("show")["principals"] if each["protectedAs"]]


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
    assert outcomes(guard, 2)[1] == "unguarded", "nothing shows that the reason came with this very write"
    assert guard.report("audit")[0]["overrides"] == {maps.BREAK_GLASS: "incident 7"}
    wait_for("the gauge", lambda: guard.metric("open_losses") == 2)

    guard.command("allow", OPS)
    guard.kill_pods()
    guard.unregister()
    cluster.write_roles("[]")
    guard.start_pods()
    assert outcomes(guard, 3)[2] == "approved"
    wait_for("the metric", lambda: guard.metric("unreviewed_changes_total", verdict="overridden") == 1)
    guard.command("restore", "--yes")
    assert cluster.stored()["data"]["mapRoles"] == maps.node("nodes")


def test_restore_with_the_guard_down(guard, cluster):
    settled_history(guard, 1)
    guard.kill_pods()
    cluster.write_roles(maps.NO_NODES, user="eks:node-manager")
    guard.command("restore", "--yes")
    stored = cluster.stored()
    assert stored["data"]["mapRoles"].startswith(maps.NO_NODES) and overrides(cluster) == {}
    assert mapped(guard) == ["ops", "nodes"]
    [record] = guard.report("audit", "--all")
    assert (record["user"], record["activity"]) == ("admin", ["restored", "granted"])

    guard.command("add", maps.ROLE + "eks/Rescue", "--as=node", "--yes")
    assert mapped(guard) == ["ops", "nodes", "Rescue"] and overrides(cluster) == {}
    assert guard.report("add", NODES, "--as=node")["result"] == "unchanged"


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


def test_restore_repairs_the_latest_damage_and_lists_the_rest(release, cluster):
    leaver, dev = maps.ROLE + "leaver", maps.viewer("dev")
    cluster.write_roles(maps.GOOD + maps.admin("leaver"))
    release.install(mode="warn", audit={"keepVersions": 3}).wait_for_status("warn_mode")
    settled_history(release, 1)
    for roles in (maps.GOOD, maps.GOOD + dev, maps.NO_NODES, "# rescue\n" + maps.NO_NODES + maps.node("rescue")):
        cluster.write_roles(roles)
    for n in range(8):
        cluster.write_roles("# rescue\n" + maps.NO_NODES + maps.node("rescue") + f"# {n}\n")
    wait_for("pruning", lambda: [step["version"] for step in release.report("history")] == [1, 2, 3, 4, 11, 12, 13])
    wait_for("the gauge", lambda: release.metric("open_losses") == 4)

    before = cluster.stored()["data"]["mapRoles"]
    report = release.report("restore", "--yes")
    assert (report["result"], report["version"]) == ("restored", 3)
    assert [change["arn"] for change in report["changes"]] == [NODES, maps.ROLE + "dev"]
    assert report["leftAlone"] == [
        {"arn": leaver, "version": 2, "source": "map", "command": f"aws-auth-guard restore --arn {leaver}"}
    ]
    assert cluster.stored()["data"]["mapRoles"].startswith(before) and mapped(release) == ["ops", "rescue", "nodes"]
    flushed(release)
    assert [record["count"] for record in release.report("audit", "--all") if "restored" in record["name"]] == [1]

    release.command("restore", "--accept", leaver)
    wait_for("the gauge", lambda: release.metric("open_losses") == 0)
    assert release.report("restore", "--all")["result"] == "unchanged"
    assert "no open loss" in release.command("restore", "--accept", leaver, check=False).stderr
    wait_for("pruning", lambda: len(release.report("history")) == 3)


def test_a_slip_under_break_glass_is_not_open_but_restore_says_how_to_undo_it(guard, cluster):
    cluster.write_roles(maps.GOOD + maps.node("spot"))
    slip = maps.node("nodes") + maps.admin("opps")
    assert cluster.write_roles(slip, {maps.BREAK_GLASS: "in a hurry"}).status == 200
    cluster.write_roles(slip + maps.node("spot"))
    assert outcomes(guard, 4)[2:] == ["approved", "harmless"]
    report = guard.report("restore", "--yes")
    [note] = report["notes"]
    assert report["result"] == "unchanged" and note.endswith(f"restore --arn {OPS}") and "version 3" in note
    guard.command("restore", "--arn", OPS, "--yes")
    assert "ops" in mapped(guard) and guard.report("restore")["notes"] == []


def test_an_old_backup_that_carries_break_glass_approves_nothing(guard, cluster):
    cluster.write_roles(maps.GOOD, {maps.BREAK_GLASS: "incident 7"})
    backup = json.dumps(maps.config_map(maps.GOOD, {maps.BREAK_GLASS: "incident 7"}))
    cluster.write_roles(maps.GOOD + maps.node("spot"), {maps.BREAK_GLASS: None})
    cluster.kubectl("replace", "-f-", stdin=backup)
    assert outcomes(guard, 3)[2] == "unguarded"
    guard.command("restore", "--arn", maps.ROLE + "spot", "--yes")
    assert mapped(guard) == ["nodes", "ops", "spot"]


def test_after_a_restore_the_real_owner_applies_without_a_conflict(release, cluster):
    def apply(roles, *flags):
        manifest = json.dumps(maps.config_map(roles))
        return cluster.kubectl(
            "apply", "--server-side", "--field-manager=git", *flags, "-f-", stdin=manifest, check=False
        )

    base = maps.GOOD + maps.node("spot")
    apply(base, "--force-conflicts")
    release.install().wait_for_status(None)
    settled_history(release, 1)
    for turn, damage in enumerate(
        (lambda: cluster.write_roles(maps.GOOD), lambda: cluster.request("DELETE", AWS_AUTH))
    ):
        release.unregister()
        assert damage().status == 200
        release.apply_chart()
        release.wait_for_status(None)
        release.command("restore", "--yes")
        denial = apply(maps.NO_NODES).stderr
        assert "loses node access" in denial and "Two owners" not in denial, (denial, cluster.stored())
        applied = apply(base := base + maps.viewer(f"dev-{turn}"))
        assert applied.returncode == 0, applied.stderr
