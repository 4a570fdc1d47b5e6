"""The webhook protects a binding that makes an admin of an access entry's group."""

from support import delete, printed_command

from harness.objects import BINDINGS, binding
from harness.processes import wait_for

from .watching import WATCH, Watched


def test_a_binding_that_only_a_stored_entry_needs_is_protected_without_a_map(apply, cloud, release, cluster):
    apply(binding("platform", "platform"))
    watched = Watched(cloud, release)
    role = cloud.account.role("platform", "/team/")
    cloud.eks.create_entry(role, groups=["platform"])
    assert watched.once(0) == []
    release.install(watch=WATCH)
    wait_for("the denial", lambda: cluster.request("DELETE", f"{BINDINGS}/platform?dryRun=All").status == 403)
    denial = delete(cluster, "clusterrolebinding", "platform").stderr
    assert "role/platform loses admin access (platform by ClusterRoleBinding platform)" in denial

    command = printed_command(denial)
    assert command.startswith("kubectl annotate clusterrolebinding/platform ")
    cluster.shell(command)
    assert delete(cluster, "clusterrolebinding", "platform").returncode == 0
