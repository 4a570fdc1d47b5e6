"""Sequences across the map and RBAC that involve a race or a restart, and what auditors ask."""

import json
import time

import pytest
from support import SRE, WITH_SRE, delete, flushed, frozen, overrides, settled_history, wait_until_stored

from harness import maps
from harness.earlier import earlier_binary
from harness.objects import BINDINGS, EVERYTHING, binding, cluster_role
from harness.paths import ROOT
from harness.processes import Daemon, wait_for
from harness.release import NAME

OBJECTS = f"/apis/aws-auth-guard.io/v1/namespaces/{NAME}"


@pytest.fixture
def warning(apply, release):
    apply(binding("sre", "sre"))
    release.install(mode="warn").wait_for_status("warn_mode")
    wait_until_stored(release.cluster)
    settled_history(release, 1)
    return release


def is_admin(guard, *flags):
    return any(row["arn"] == SRE and row["protectedAs"] for row in guard.report("show", *flags)["principals"])


def open_losses(guard):
    return (guard.metric("open_losses") + guard.metric("open_binding_losses")) / len(guard.pods)


def assessed_version(cluster):
    return cluster.request("GET", f"{OBJECTS}/awsauthstates/access").json["spec"]["ledger"]["assessed"]["version"]


@pytest.mark.parametrize("is_up", [True, False])
def test_an_entry_and_its_binding_go_at_once_and_both_come_back(warning, cluster, is_up):
    is_up or warning.kill_pods()
    cluster.write_roles(maps.GOOD)
    assert cluster.request("DELETE", f"{BINDINGS}/sre").status == 200
    is_up or warning.start_pods()
    wait_for("the gauge", lambda: open_losses(warning) == 1)
    assert [loss["arn"] for loss in warning.report("status")["openLosses"]] == [SRE]
    assert [arn for row in warning.report("history") for arn in row["openLosses"]] == [SRE]
    assert warning.report("restore", "--yes")["result"] == "restored" and is_admin(warning)
    wait_for("the gauge", lambda: open_losses(warning) == 0)


def test_a_leaver_whose_binding_went_first_stays_out(warning, cluster):
    delete(cluster, "clusterrolebinding", "sre")
    wait_for("the gauge", lambda: open_losses(warning) == 1)
    warning.command("allow", SRE)
    cluster.write_roles(maps.GOOD)
    wait_for("the gauge", lambda: open_losses(warning) == 0)
    assert warning.report("restore", "--all", "--yes")["result"] == "unchanged"


def test_an_approval_that_is_withdrawn_while_no_replica_runs_approves_nothing(warning, cluster):
    warning.command("allow", SRE)
    wait_for(
        "the approval to be saved", lambda: "allow-removal" in cluster.request("GET", f"{OBJECTS}/awsauthversions").text
    )
    warning.kill_pods()
    warning.command("allow", "--clear")
    cluster.write_roles(maps.GOOD)
    warning.start_pods()
    wait_for("the gauge", lambda: open_losses(warning) == 1)


def test_a_narrowed_role_is_not_widened_for_a_service_account(apply, warning, cluster):
    apply(cluster_role("all", {"rules": EVERYTHING}), binding("oncall", "oncall", role="all"))
    delete(cluster, "clusterrolebinding", "sre")
    wait_for(
        "the change to be stored", lambda: any(own["unbound"] for own in warning.report("history")[-1]["afterwards"])
    )
    apply(cluster_role("all", {"rules": []}))
    apply(
        {**binding("robot", role="all"), "subjects": [{"kind": "ServiceAccount", "name": "a", "namespace": "default"}]}
    )
    try:
        assert warning.report("restore", "--yes")["result"] == "restored" and is_admin(warning)
        assert (
            cluster.kubectl(
                "auth", "can-i", "get", "secrets", "--as=system:serviceaccount:default:a", check=False
            ).returncode
            == 1
        )
    finally:
        delete(cluster, "clusterrole", "all-restored")


def test_the_approval_of_a_killed_run_stays_cleared(guard, cluster, tmp_path):
    with Daemon([guard.binary, "allow", SRE, "--", "sleep", "5"], tmp_path / "log", cluster.env) as killed:
        killed.wait_for("the approval", lambda: overrides(cluster))
    cluster.kubectl("annotate", "cm", "aws-auth", "-n", "kube-system", f"{maps.ALLOW_REMOVAL}-")
    during = guard.command(
        "allow", maps.ROLE + "ops", "--", "kubectl", "get", "cm", "aws-auth", "-n", "kube-system", "-ojson"
    )
    assert json.loads(during.stdout)["metadata"]["annotations"][maps.ALLOW_REMOVAL] == maps.ROLE + "ops"


@pytest.mark.parametrize("is_reviewer_late", [True, False])
def test_the_creators_own_write_is_an_open_loss_on_every_replica(release, cluster, is_reviewer_late):
    release.install(mode="warn", replicaCount=1).wait_for_status("warn_mode")
    [reviewer], other = release.pods, release.launch()
    other.wait_for("the pod to be ready", other.is_ready)
    settled_history(release, 1)
    caller = {"Impersonate-User": "kubernetes-admin", "Impersonate-Group": "system:masters"}
    caller |= {"Impersonate-Extra-canonical%41rn": maps.ROLE + "creator", "Impersonate-Extra-session%4Eame": "pat"}
    patch = {"data": {"mapRoles": maps.GOOD + maps.viewer("creator")}}
    assert cluster.request("PATCH", "/api/v1/namespaces/kube-system/configmaps/aws-auth", patch, caller).status == 200
    if is_reviewer_late:
        with frozen(reviewer):
            wait_for("the other replica to pass the write", lambda: assessed_version(cluster) == 2)
    wait_for("the outcome", lambda: release.report("history")[-1]["outcome"] == "warned")
    flushed(release)
    assert release.report("audit")[0]["sessionName"] == "pat"
    wait_for("the gauges", lambda: reviewer.metric("open_losses") == other.metric("open_losses") == 1)
    release.command("restore", "--yes")
    assert cluster.stored()["data"]["mapRoles"] == maps.GOOD


def test_the_hint_after_a_break_glass_slip_works_on_an_unreadable_map(guard, cluster):
    settled_history(guard, 1)
    assert cluster.write_roles("- [", {maps.BREAK_GLASS: "in a hurry"}).status == 200
    settled_history(guard, 2)
    cluster.shell(guard.report("restore")["notes"][0].split("a slip: ")[1].replace(NAME, str(guard.binary)) + " --yes")
    assert cluster.stored()["data"]["mapRoles"] == maps.GOOD


def test_who_had_admin_then_and_who_gave_it(apply, release, cluster):
    def now():
        time.sleep(1)  # A write's time has whole seconds.
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 0.5))

    release.install(rules={"bindingsMode": "warn"}).wait_for_status(None)
    settled_history(release, 1)
    before = now()
    time.sleep(1)
    apply(binding("sre", "sre"))
    wait_for("the counter", lambda: release.metric("admin_grants_total") == 1)
    during = now()
    time.sleep(1)
    delete(cluster, "clusterrolebinding", "sre")
    cluster.write_roles(WITH_SRE + maps.viewer("dev"))
    wait_for("the gauge", lambda: open_losses(release) == 1)
    assert [is_admin(release, "--at", moment) for moment in (before, during, now())] == [False, True, False]
    assert "access entries of that time are not known" in release.command("show", "--at", "1").stdout
    assert "does not reach back" in release.command("show", "--at", "2020-01-01", check=False).stderr
    flushed(release)
    grants = [
        (own["user"], own["summary"])
        for own in release.report("audit", "--all")
        if "granted" in own.get("activity", [])
    ]
    assert grants == [("admin", "gave admin access to role/sre, group sre"), ("admin", "gave access to role/dev")]


@pytest.mark.slow
@pytest.mark.parametrize("commit", ["513f729", "cfe7b64", "495231a"])
def test_old_and_new_replicas_side_by_side_lose_nothing(apply, release, cluster, commit):
    new, old = release.binary, earlier_binary(commit)
    apply(binding("sre", "sre"), binding("dba", "dba"))
    rest = WITH_SRE + maps.entry("dba", "dba", "dba")
    cluster.write_roles(rest + maps.node("first") + maps.node("second"))
    release.binary = old
    chart = ROOT / f"tests/stored/chart-{commit}.tgz"
    values = "--set=mode=warn,drainDelaySeconds=2"
    release.helm("install", "--create-namespace", "--take-ownership", "--force-conflicts", NAME, chart, values)
    release.serve()
    release.start_pods(1)
    release.wait_for_status("warn_mode")
    settled_history(release, 1)
    cluster.write_roles(rest + maps.node("second"))
    settled_history(release, 2)
    lost = {"first", "second", "dba"}
    if commit != "513f729":
        delete(cluster, "clusterrolebinding", "sre")
        wait_for("the old gauge", lambda: release.metric("open_binding_losses") == 1)
        lost.add("sre")

    release.binary = new
    release.apply_chart(mode="warn")
    release.start_pods(1)
    wait_for("the ledger", lambda: release.pods[1].metric("open_losses") == 1)
    cluster.write_roles(WITH_SRE)
    delete(cluster, "clusterrolebinding", "dba")
    settled_history(release, 3)
    release.stop_pod(release.pods[0])
    wait_for("the gauges", lambda: open_losses(release) == len(lost))
    assert {own["arn"].removeprefix(maps.ROLE) for own in release.report("status")["openLosses"]} == lost
    release.command("restore", "--all", "--yes")
    wait_for("the gauges", lambda: open_losses(release) == 0)
