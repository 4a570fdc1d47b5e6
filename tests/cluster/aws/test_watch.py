"""The watcher, with the chart's own RBAC and doctor's IAM policy, and what the other commands make of its history."""

import itertools
import json
import re
import time

from harness import maps
from harness.aws.eks import require
from harness.paths import CHART, ROOT
from harness.processes import run, wait_for
from harness.release import NAME, WITH_IMAGE

from .watching import WATCH


def test_a_lost_entry_and_policy_are_alerted_listed_and_given_back(watched, cloud, release):
    before, pods = watched.entries(), [release.start_watcher(watched.aws) for _ in range(2)]
    wait_for("a pass", lambda: all(pod.metric("watch_admins") == 2 for pod in pods))
    status = release.report("status")
    assert (status["mode"], status["watch"]["stale"], release.command("status").returncode) == ("API", False, 0)
    with cloud.endpoint.lock:
        del cloud.eks.entries[cloud.nodes]
        cloud.eks.entries[watched.sre].policies.clear()
    wait_for("the series", lambda: all(pod.metric("watch_open_losses") == 2 for pod in pods))
    assert pods[0].metric("watch_findings", rule="node_without_access", severity="error") == 1
    metrics = pods[0].get("/metrics")[1]
    assert run("promtool", "check", "metrics", stdin=metrics, check=False).stderr == ""
    used = re.findall(r"aws_auth_guard_watch_\w+", "".join(path.read_text() for path in (CHART / "files").iterdir()))
    assert used and all(name in metrics for name in used)

    pods.pop().kill()
    pods.append(release.start_watcher(watched.aws))
    wait_for("the series after a restart", lambda: pods[1].metric("watch_open_losses") == 2)
    [record] = release.report("audit")
    assert (record["count"], {own["arn"] for own in record["findings"]}) == (1, {cloud.nodes, watched.sre})
    assert all("aws cloudtrail lookup-events" in release.command(name).stdout for name in ("audit", "history"))
    refusal = release.report("restore", "--yes")
    assert refusal["result"] == "refused" and "--aws --arn" in refusal["leftAlone"][0]["command"]

    assert len(watched.restore("--dry-run")["aws"]) == 2 and watched.entries() != before
    assert watched.restore("--yes")["result"] == "restored" and watched.entries() == before
    wait_for(
        "the series",
        lambda: (
            not any(pod.metric("watch_open_losses") + pod.metric("watch_findings", severity="error") for pod in pods)
        ),
    )
    assert any("gave node access to" in own["summary"] for own in release.report("audit", "--all"))


def test_a_recreated_role_comes_back_only_by_name_and_a_run_that_is_cut_off_goes_on(watched, cloud):
    time.sleep(1)  # IAM gives whole seconds.
    cloud.account.delete_role(watched.sre)
    cloud.account.role("sre", "/team/")
    assert watched.once(1) == [watched.sre]
    assert "--arn" in " ".join(watched.restore("--all", "--yes", status=1)["notes"])

    cloud.conditions.denied = {"eks:AssociateAccessPolicy"}
    cut_off = cloud.command(cloud.ops, "restore", "--aws", "--cluster=prod", "--arn", watched.sre, "--yes")
    assert cut_off.returncode == 2 and "2 of 3 writes" in cut_off.stderr, cut_off
    cloud.conditions.denied = set()
    assert watched.once(1) == [watched.sre]
    assert len(watched.restore("--arn", watched.sre, "--yes")["aws"]) == 1 and watched.once(0) == []
    assert cloud.kubectl(cloud.account.assume(watched.sre), "get", "secrets", "-A").returncode == 0


def test_a_read_that_fails_or_lags_stores_nothing_and_is_no_loss(watched, cloud, release):
    for number in range(110):
        cloud.eks.create_entry(f"arn:aws:iam::444455556666:role/r{number}", groups=["dev"])
    watched.once(0)
    good, conditions, lists = watched.ledger(), cloud.conditions, itertools.count()
    watched.env["AWS_MAX_ATTEMPTS"] = "1"

    conditions.hook = lambda action: require(action != "eks:ListAccessEntries" or next(lists) == 0, "cut off", 500)
    watched.once(2)
    conditions.hook, conditions.expired = bool, True
    watched.once(2)
    conditions.expired = False
    for action in ("eks:ListAccessEntries", "eks:ListAssociatedAccessPolicies", "eks:ListNodegroups", "iam:ListRoles"):
        conditions.denied = {action}
        assert watched.once(2) is None
    conditions.denied, conditions.throttle_every = set(), 20
    assert watched.once(0) == []

    # For one reading, IAM does not show a role and EKS does not show an entry.
    conditions.throttle_every, readings, hidden = 0, itertools.count(), cloud.eks.entries.pop(watched.sre)
    cloud.account.iam.delete_role(RoleName="nodes")

    def catch_up(action):
        if action == "eks:DescribeCluster" and next(readings) == 1:
            cloud.eks.entries[watched.sre] = hidden
            cloud.account.role("nodes", "/eks/")

    conditions.hook = catch_up
    assert watched.once(1) is None and watched.ledger() == good and release.report("audit") == []

    conditions.hook, conditions.expired = bool, True
    pod = release.start_watcher(watched.aws)
    pod.wait_for("a failed pass", lambda: pod.logged("the pass failed, and nothing was stored"))
    assert (
        pod.metric("watch_not_checked", fact="access_entries"),
        pod.metric("watch_last_success_timestamp_seconds"),
    ) == (1, 0)


def test_an_approval_between_two_passes_counts_once_and_needs_no_map(watched, cloud, release):
    release.command("allow", watched.sre, "--", "true")
    policies = cloud.eks.entries[watched.sre].policies
    held = dict(policies)
    policies.clear()
    assert watched.once(0) == [] and [own["verdict"] for own in release.report("audit")] == ["overridden"]
    policies.update(held)
    watched.once(0)
    policies.clear()
    assert watched.once(1) == [watched.sre]
    release.command("restore", "--accept", watched.sre)
    assert watched.once(0) == [] and watched.restore("--all")["result"] == "unchanged"


def test_add_prints_the_entry_and_rescue_ends_with_a_restore(watched, cloud, release):
    spot = cloud.account.role("spot")
    added = release.command("add", spot, "--as=node", "--yes", "--output=json", check=False)
    assert added.returncode == 1 and cloud.cluster.stored() is None
    cloud.shell(cloud.ops, json.loads(added.stdout)["aws"][0])
    assert cloud.eks.entries[spot].type == "EC2_LINUX" and watched.once(0) == []

    before = watched.entries()
    cloud.eks.entries.clear()
    report = cloud.report(cloud.account.user("sam"), "rescue", "--yes")
    cloud.shell(cloud.ops, report["withdraw"])
    assert watched.entries() == before


def test_beside_the_webhook_it_shares_one_history(cloud, release):
    cloud.eks.switch("API_AND_CONFIG_MAP")
    release.install(mode="warn", watch=WATCH).wait_for_status("warn_mode")
    pod = release.start_watcher(cloud.env(cloud.account.assume(cloud.account.role("watcher"))))
    wait_for("a pass", lambda: pod.metric("watch_admins") == 1)
    cloud.write(maps.node("nodes"))
    wait_for("both series", lambda: (release.metric("open_losses"), pod.metric("watch_open_losses")) == (2, 1))
    cloud.eks.associate(cloud.eks.create_entry(cloud.ops.iam_arn).principal, cloud.eks.admin_policy)
    wait_for("both series", lambda: (release.metric("open_losses"), pod.metric("watch_open_losses")) == (0, 0))


def test_an_upgrade_with_reused_values_adds_no_watcher(release, cluster):
    release.helm("install", "--create-namespace", NAME, ROOT / "tests/stored/chart-cfe7b64.tgz")
    release.helm("upgrade", NAME, CHART, "--reset-then-reuse-values", WITH_IMAGE)
    assert "watch" not in cluster.kubectl("get", "deployments,serviceaccounts", "-n", NAME).stdout
    release.helm("upgrade", NAME, CHART, "--reuse-values", "--set", "watch.enabled=true,watch.cluster=prod")
    version = release.command("--version").stdout.split()[-1]
    assert f":{version}-aws" in cluster.kubectl("get", "deployment", f"{NAME}-watch", "-n", NAME, "-owide").stdout
