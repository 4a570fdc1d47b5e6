"""The list of who may be an admin, for access entries."""

import json

from harness.objects import BINDINGS, binding
from harness.processes import run, wait_for

from .watching import WATCH, Watched

ONLY_OPS = {"allowedAdmins": ["*/ops"]}


def test_the_watcher_counts_unlisted_admins_and_restore_brings_one_back(cloud, release):
    watched = Watched(cloud, release, rules=ONLY_OPS)
    assert watched.once(1) == [], "a grant opens no loss"
    verdict = run(*watched.command, "--once", env=watched.env, check=False).stdout
    assert verdict.rstrip().endswith("Failed: an admin is not on the list of allowed admins.")
    findings = cloud.report(cloud.ops, "doctor", status=1)["findings"]
    assert [finding["arn"] for finding in findings if finding["kind"] == "admin_not_allowed"] == [watched.sre]

    del cloud.eks.entries[watched.sre]
    assert watched.once(1) == [watched.sre]
    report = watched.restore("--yes")
    assert report["result"] == "restored" and "role/team/sre is not on the list" in json.dumps(report["notes"])

    pod = release.start_watcher(watched.aws)
    pod.wait_for("the gauge", lambda: pod.metric("watch_admins_not_allowed") == 1)
    del cloud.eks.entries[watched.sre]
    pod.wait_for("the gauge", lambda: pod.metric("watch_admins_not_allowed") == 0)


def test_a_binding_that_would_raise_a_stored_entry_is_denied(apply, cloud, release, cluster):
    watched = Watched(cloud, release)
    cloud.eks.create_entry(cloud.account.role("intern", "/team/"), groups=["interns"])
    assert watched.once(0) == []
    release.install(watch=WATCH, rules=ONLY_OPS)
    path = BINDINGS + "?dryRun=All"
    wait_for("the denial", lambda: cluster.request("POST", path, binding("interns", "interns")).status == 403)
    assert "role/team/intern becomes an admin" in apply(binding("interns", "interns"), check=False).stderr
    assert apply(binding("oidc", "oidc:admins")).returncode == 0
