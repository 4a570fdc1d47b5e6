"""The list of who may be an admin, in the webhook on a real API server."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import SRE, WITH_SRE, delete, flushed, overrides, refused, settled_history, wait_until_stored

from harness import maps
from harness.control_plane import AWS_AUTH
from harness.objects import BINDINGS, EVERYTHING, binding, cluster_role
from harness.paths import CHART
from harness.processes import run, wait_for
from harness.release import NAME, WITH_IMAGE

ONLY_OPS = {"allowedAdmins": [maps.ROLE + "ops", "*/listed-*"]}
LEGACY = maps.ROLE + "legacy"
WITH_LEGACY = WITH_SRE + maps.admin("legacy")


@pytest.fixture
def listing(apply, release, cluster):
    """legacy was an admin before the list, and sre is in groups that nothing binds."""
    cluster.write_roles(WITH_LEGACY)
    release.install(rules=ONLY_OPS).wait_for_status(None)
    return release


def wait_for_gauge(guard, count):
    wait_for("the gauge", lambda: all(pod.metric("admins_not_allowed") == count for pod in guard.pods))


def test_a_grant_in_the_map_is_denied_recorded_and_lifted_only_by_break_glass(listing, cluster):
    wait_for_gauge(listing, 1)
    with_intern = WITH_LEGACY + maps.admin("intern")
    with refused(listing, "admin_not_allowed"):
        denial = cluster.write_roles(with_intern, {maps.ALLOW_REMOVAL: maps.ROLE + "intern"}).json["message"]
    assert f"{maps.ROLE}intern becomes an admin (system:masters)" in denial and "admin_not_allowed" in denial
    assert "kubectl annotate" not in denial and maps.BREAK_GLASS in denial
    for_instances = maps.entry("intern", "system:node:{{EC2PrivateDNSName}}", "system:masters")
    assert cluster.write_roles(WITH_LEGACY + for_instances, query="?dryRun=All").status == 403
    added = listing.command("add", maps.ROLE + "intern", "--as=admin", "--yes", check=False)
    assert added.returncode == 1 and "admin_not_allowed" in added.stdout

    others = maps.admin("listed-1") + maps.viewer("dev") + maps.node("spot")
    assert cluster.write_roles(WITH_LEGACY + others).status == 200, "legacy stops no other change"
    assert cluster.write_roles(with_intern + others, {maps.BREAK_GLASS: "outage"}).status == 200
    wait_for_gauge(listing, 2)
    flushed(listing)
    records = listing.report("audit")
    assert [(record["verdict"], record["reasons"]) for record in records] == [
        ("denied", ["admin_not_allowed"]),
        ("overridden", ["admin_not_allowed"]),
    ]
    assert {step["outcome"] for step in settled_history(listing, 3)} == {"harmless"}
    assert listing.report("status")["healthy"] and listing.report("restore")["result"] == "unchanged"
    shown = listing.command("show", check=False)
    assert shown.returncode == 1 and shown.stdout.count("ERROR admin_not_allowed") == 2


@pytest.mark.parametrize("bindings_mode", ["enforce", "off"])
def test_no_write_to_rbac_makes_an_unlisted_admin(apply, release, cluster, bindings_mode):
    release.install(rules={**ONLY_OPS, "bindingsMode": bindings_mode}).wait_for_status(None)

    def denial(*objects):
        return apply(*objects, check=False).stderr

    assert f"{SRE} becomes an admin (sre by ClusterRoleBinding sre)" in denial(binding("sre", "sre"))
    apply(binding("oidc", "oidc:platform"), binding("viewers", "sre", role="view"))
    assert SRE in denial(binding("oidc", "oidc:platform", "oncall"))
    assert "system:authenticated" in denial(binding("all", "system:authenticated"))
    # A role comes before its binding, after it, by an edit, or by aggregation.
    assert SRE in denial(cluster_role("system:wide", {"rules": EVERYTHING}), binding("a", "sre", role="system:wide"))
    apply(binding("b", "sre", role="later"), cluster_role("later", {}))
    assert SRE in denial(cluster_role("later", {"rules": EVERYTHING}))
    selector = {"clusterRoleSelectors": [{"matchLabels": {"to": "later"}}]}
    apply(cluster_role("later", {"aggregationRule": selector}))
    assert SRE in denial(cluster_role("source", {"rules": EVERYTHING}, labels={"to": "later"}))
    assert release.metric("blocked_changes_total", reason="admin_not_allowed") == 6
    assert release.metric("admins_not_allowed") == 0

    forced = binding("sre", "sre", annotations={maps.BREAK_GLASS: "outage"})
    assert "forced by break-glass" in apply(forced).stderr
    wait_for_gauge(release, 1)
    forced["subjects"] = binding("all", "sre", "system:authenticated")["subjects"]
    assert "this one is left over" in denial(forced)
    if bindings_mode == "enforce":
        unbinding = binding("sre", "nobody", annotations={maps.BREAK_GLASS: "another"})
        assert "loses admin access" in denial(unbinding), "break-glass on a binding lifts no loss"
    assert release.report("status")["openLosses"] == []


def test_a_binding_and_an_entry_make_no_admin_in_any_order_or_at_once(apply, listing, cluster):
    def bind(turn):
        return cluster.request("POST", BINDINGS, binding(f"team-{turn}", f"team-{turn}")).status

    def join(turn):
        return cluster.write_roles(WITH_LEGACY + maps.entry("intern", "intern", f"team-{turn}")).status

    assert (bind(0), join(0)) == (201, 403)
    assert (cluster.request("DELETE", f"{BINDINGS}/team-0").status, join(0), bind(0)) == (200, 200, 403)
    with ThreadPoolExecutor() as pool:
        for turn in range(1, 13):
            statuses = [future.result() for future in (pool.submit(bind, turn), pool.submit(join, turn))]
            assert statuses in ([201, 403], [403, 200])


def test_with_no_list_a_binding_of_everyone_is_warned_about_and_recorded(apply, guard, cluster):
    assert "every such caller becomes an admin" in apply(binding("all", "system:authenticated")).stderr
    flushed(guard)
    [record] = guard.report("audit", "--all")
    assert (record["user"], record["summary"]) == ("admin", "gave admin access to group system:authenticated")
    assert cluster.write_roles(WITH_SRE + maps.admin("intern")).status == 200
    assert delete(cluster, "clusterrolebinding", "all").returncode == 0

    guard.kill_pods()
    apply(binding("anyone", "system:unauthenticated"))
    guard.start_pods()
    wait_for("its record", lambda: "group system:unauthenticated" in json.dumps(guard.report("audit", "--all")), 60)
    assert guard.metric("admins_not_allowed") == 0 and guard.report("status")["healthy"]


def test_the_list_stops_no_repair_of_the_map(listing, cluster):
    def lose_legacy_past_the_guard():
        listing.unregister()
        assert cluster.write_roles(maps.NO_NODES).status == 200
        listing.apply_chart(rules=ONLY_OPS)
        listing.wait_for_status(None)

    lose_legacy_past_the_guard()
    assert cluster.write_roles(WITH_LEGACY + maps.admin("intern")).status == 403
    reverted = cluster.kubectl("replace", "-f-", stdin=json.dumps(maps.config_map(WITH_LEGACY)))
    assert f"{LEGACY} is not on the list of allowed admins" in reverted.stderr

    lose_legacy_past_the_guard()
    report = listing.report("restore", "--yes")
    assert report["result"] == "restored" and f"{LEGACY} is not on the list" in report["notes"][0]

    # An approved removal is no open loss, so only restore brings this admin back.
    for request in (["--arn", LEGACY], ["1"]):
        listing.command("allow", LEGACY)
        assert cluster.write_roles(WITH_SRE, overrides(cluster)).status == 200
        listing.command("allow", "--clear")
        assert cluster.write_roles(WITH_LEGACY).status == 403
        report = listing.report("restore", *request, "--yes")
        assert report["result"] == "restored" and f"{LEGACY} is not on the list" in report["notes"][0]
        assert LEGACY in cluster.stored()["data"]["mapRoles"] and overrides(cluster) == {}


def test_a_map_that_was_deleted_on_purpose_can_be_made_again_as_it_was(listing, cluster):
    listing.command("allow", "*")
    assert cluster.request("DELETE", AWS_AUTH).status == 200

    def create(roles):
        return cluster.request("POST", AWS_AUTH.rsplit("/", 1)[0], maps.config_map(roles)).status

    assert (create(WITH_LEGACY + maps.admin("intern")), create(WITH_LEGACY)) == (403, 201)


def test_the_list_stops_no_repair_of_a_binding(apply, release, cluster):
    apply(binding("sre", "sre"))
    release.install(rules=ONLY_OPS).wait_for_status(None)
    wait_until_stored(cluster)
    release.command("allow", SRE)
    cluster.kubectl("delete", "clusterrolebinding", "sre")
    release.command("allow", "--clear")
    assert "admin_not_allowed" in apply(binding("sre", "sre"), check=False).stderr
    report = release.report("restore", "--arn", SRE, "--yes")
    assert report["result"] == "restored" and f"{SRE} is not on the list" in report["notes"][0]
    assert maps.BREAK_GLASS not in cluster.request("GET", f"{BINDINGS}/sre").json["metadata"].get("annotations", {})
    wait_for_gauge(release, 1)


def test_the_chart_renders_from_the_values_of_a_release_that_had_no_list():
    rendered = run("helm", "template", NAME, CHART, WITH_IMAGE, "--set=rules.allowedAdmins=null").stdout
    assert rendered == run("helm", "template", NAME, CHART, WITH_IMAGE).stdout


def test_one_file_serves_the_chart_the_gate_and_allow(release, cluster, tmp_path):
    with_spots = maps.GOOD + maps.node("spot") + maps.node("ended") + maps.node("elsewhere")
    cluster.write_roles(with_spots)
    settings = tmp_path / "aws-auth-guard.yaml"
    settings.write_text(
        f"rules:\n  allowedAdmins: ['*/ops']\ngate:\n  approvals:\n"
        f"  - {{arn: {maps.ROLE}spot, until: 2999-01-31, reason: Karpenter}}\n"
        f"  - {{arn: {maps.ROLE}ended, until: 2020-01-31, reason: long ago}}\n"
        f"  - {{arn: {maps.ROLE}elsewhere, until: 2999-01-31, cluster: staging, reason: not here}}\n"
    )
    release.helm("install", "--create-namespace", NAME, CHART, WITH_IMAGE, "-f", settings)
    release.serve()
    release.start_pods()
    release.wait_for_status(None)

    def command(*arguments, stdin=""):
        return run(release.binary, *arguments, env=cluster.env, cwd=tmp_path, stdin=stdin, check=False)

    with_intern = json.dumps(maps.config_map(with_spots + maps.admin("intern")))
    assert "admin_not_allowed" in release.command("check", "-", stdin=with_intern, check=False).stdout
    ahead_of_the_chart = command("check", "-", "--allowed-admin=*/intern", stdin=with_intern)
    assert ahead_of_the_chart.returncode == 0 and "not yet on the installed guard's list" in ahead_of_the_chart.stdout

    assert "Settings: aws-auth-guard.yaml" in command("allow").stderr
    assert overrides(cluster)[maps.ALLOW_REMOVAL].lower() == maps.ROLE + "spot"
    assert cluster.write_roles(with_spots.replace(maps.node("spot"), ""), overrides(cluster)).status == 200

    settings.write_text("rules:\n  allowedAdmin: []\n")
    assert command("allow", maps.ROLE + "ended").returncode == command("show").returncode == 2
    assert command("allow", "--clear").returncode == 0
    restored = command("restore", "--arn", maps.ROLE + "spot", "--yes")
    assert restored.returncode == 0 and "aws-auth-guard.yaml: line 2" in restored.stderr
