import json
import re
import time
import urllib.parse
import urllib.request

import pytest
import yaml

from harness import maps
from harness.paths import CHART, ROOT
from harness.processes import Daemon, free_port, run, wait_for

RULES_FILE = CHART / "files/alerts.yaml"
RULES = {
    rule["alert"].removeprefix("AwsAuthGuard"): rule
    for group in yaml.safe_load(RULES_FILE.read_text())["groups"]
    for rule in group["rules"]
}
HEALTHY = {
    "ready": "1x300",
    "start_time_seconds": "-86400x300",
    "webhook_registered": "1x300",
    "ca_bundle_matches": "1x300",
    "certificate_expiry_timestamp_seconds": "9000000x300",
    "node_roles": "2x300",
    "admins": "1x300",
}
ONCE, FALLS = "0x9 1x290", "1x9 0x290"


def reviews(verdict, dry_run="false"):
    return f'reviews_total{{operation="UPDATE",verdict="{verdict}",dry_run="{dry_run}"}}'


BLOCKED = 'blocked_changes_total{reason="node_access_lost"}'
UNLISTED = 'watch_findings{rule="admin_not_allowed",severity="error"}'
LAST_PASS = "watch_last_success_timestamp_seconds"
# One sample a minute, the minute to look at, and the only alert that fires then.
SCENARIOS = [
    ({}, 200, None),
    ({BLOCKED: ONCE}, 11, "ChangeBlocked"),
    ({BLOCKED: ONCE}, 30, None),
    ({BLOCKED: "_x10 1x20", "start_time_seconds": "_x10 590x20"}, 11, "ChangeBlocked"),
    ({BLOCKED: "_x10 1x20"}, 11, None),
    ({reviews("warned"): ONCE}, 11, "WouldHaveBlocked"),
    ({reviews("warned", "true"): ONCE, reviews("overridden", "true"): ONCE}, 11, None),
    ({reviews("denied", "true"): " ".join(f"{n}x9" for n in range(9))}, 45, "DryRunsDenied"),
    *[({reviews("denied", "true"): ONCE}, minute, None) for minute in (11, 29, 45)],
    ({reviews("overridden"): ONCE}, 11, "OverrideUsed"),
    ({'unreviewed_changes_total{verdict="overridden"}': ONCE}, 11, "OverrideUsed"),
    ({reviews("excused"): ONCE}, 11, "NodeRoleRemovedByEKS"),
    ({'unreviewed_changes_total{verdict="unguarded"}': ONCE}, 50, "UnguardedChange"),
    *[({"open_losses": ONCE}, minute, "LossOpen") for minute in (12, 290)],
    ({"open_losses": "0x9 1x20 0x200"}, 35, None),
    ({"open_losses": "0x300", "open_binding_losses": ONCE}, 200, "LossOpen"),
    *[({"admins_not_allowed": ONCE}, minute, "AdminNotAllowed") for minute in (12, 290)],
    ({"admins_not_allowed": "0x9 1x20 0x200"}, 35, None),
    ({"admins_not_allowed": "0x300", "watch_admins_not_allowed": ONCE, UNLISTED: ONCE}, 12, "AdminNotAllowed"),
    ({"nodes_without_access": ONCE}, 12, "NodesWithoutAccess"),
    ({"mass_removals_total": ONCE}, 11, "MassRemoval"),
    ({"mass_removals_total": ONCE}, 90, None),
    (dict.fromkeys(HEALTHY, "stale"), 6, "Down"),
    ({"ready": FALLS}, 16, "Down"),
    ({"webhook_registered": FALLS, "ca_bundle_matches": FALLS}, 16, "NotRegistered"),
    ({"ca_bundle_matches": FALLS}, 16, "CABundleMismatch"),
    ({"certificate_expiry_timestamp_seconds": "1000000x300"}, 16, "CertificateExpiring"),
    ({"certificate_expiry_timestamp_seconds": "0x300", "node_roles": "0x300", "admins": "0x300"}, 16, None),
    ({"node_roles": FALLS}, 13, "NoNodeRoles"),
    ({"admins": FALLS}, 13, "NoAdmins"),
    ({"defects": ONCE}, 71, "MapHasDefects"),
    ({"override_armed": ONCE}, 131, "OverrideLeftArmed"),
    ({"override_armed": "1x60 0x200"}, 131, None),
    ({'audit_dropped_total{kind="record"}': ONCE}, 11, "AuditDropped"),
    ({'refused_requests_total{cause="internal"}': ONCE}, 11, "RequestsRefused"),
    # Any pod can move this one, so it must not page anyone.
    ({'refused_requests_total{cause="unknown_path"}': ONCE}, 11, None),
    ({LAST_PASS: "0+60x300", "watch_open_losses": "0x300", 'watch_findings{severity="warning"}': "1x300"}, 200, None),
    ({"watch_open_losses": ONCE}, 12, "AccessBroken"),
    ({'watch_findings{rule="no_admin",severity="error"}': ONCE}, 12, "AccessBroken"),
    ({LAST_PASS: "0+60x10 600x290"}, 25, None),
    ({LAST_PASS: "0+60x10 600x290", "watch_interval_seconds": "300x300"}, 32, "WatchStale"),
    ({LAST_PASS: "0+60x10 600x290", "watch_interval_seconds": "3600x300"}, 150, None),
    ({LAST_PASS: "0+60x10 stale"}, 290, "WatchStale"),
]


@pytest.mark.parametrize(("series", "minute", "alert"), SCENARIOS)
def test_promtool_fires_this_alert_alone(series, minute, alert, tmp_path):
    firing = [{"labels": f'{{alertname="AwsAuthGuard{alert}"}}', "value": 1}] if alert else []
    test = {
        "interval": "1m",
        "input_series": [
            {"series": f"aws_auth_guard_{name}", "values": values} for name, values in {**HEALTHY, **series}.items()
        ],
        "promql_expr_test": [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": f"{minute}m",
                "exp_samples": firing,
            }
        ],
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES_FILE)], "tests": [test]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "test.yaml").stdout


@pytest.mark.parametrize(
    ("ready", "minute", "down"),
    [
        ({"a": "1x300", "b": "1x9 stale"}, 16, ["b"]),
        ({"a": "1x300", "b": "1x9 stale"}, 290, ["b"]),
        ({"a": "1x300", "b": "1x9 stale _x20 1x200"}, 60, []),
        ({"a": "1x9 stale", "b": FALLS}, 16, ["a", "b"]),
    ],
)
def test_one_rule_notices_each_cluster_whose_guard_has_gone(ready, minute, down, tmp_path):
    series = [{"series": f'aws_auth_guard_ready{{cluster="{name}"}}', "values": ready[name]} for name in ready]
    expected = {
        "expr": 'count by (cluster) (ALERTS{alertname="AwsAuthGuardDown", alertstate="firing"})',
        "eval_time": f"{minute}m",
        "exp_samples": [{"labels": f'{{cluster="{name}"}}', "value": 1} for name in down],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [expected]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES_FILE)], "tests": [test]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "test.yaml").stdout


def test_each_alert_gives_a_first_command_in_its_own_text():
    for rule in RULES.values():
        assert re.search(r"Run (aws-auth-guard|kubectl) \w", rule["annotations"]["description"]), rule["alert"]


def test_each_alert_is_tested_and_names_a_runbook_section():
    assert {alert for *_, alert in SCENARIOS if alert} == set(RULES)
    headings = re.findall(r"^## (.*)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    anchors = {heading.lower().replace(" ", "-") for heading in headings}
    assert {rule["annotations"]["runbook_section"] for rule in RULES.values()} <= anchors


def test_a_real_prometheus_fires_on_the_very_first_denial(guard, cluster, tmp_path):
    targets = [f"127.0.0.1:{pod.metrics_port}" for pod in guard.pods]
    configuration = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": [str(RULES_FILE)],
        "scrape_configs": [{"job_name": "guard", "static_configs": [{"targets": targets}]}],
    }
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(configuration))
    address = f"127.0.0.1:{free_port()}"
    flags = [
        f"--config.file={tmp_path}/prometheus.yaml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    ]

    def query(expression):
        url = f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            return json.load(response)["data"]["result"]

    def firing():
        return [alert["metric"]["alertname"] for alert in query('ALERTS{alertstate="firing"}')]

    with Daemon(["prometheus", *flags], tmp_path / "log") as prometheus:
        prometheus.wait_for("both targets", lambda: query("count(aws_auth_guard_build_info) == 2"))
        cluster.write_roles(maps.NO_NODES, query="?dryRun=All")
        wait_for("the dry run to be evaluated", lambda: query('ALERTS{alertname="AwsAuthGuardDryRunsDenied"}'))
        time.sleep(1)
        assert firing() == []
        cluster.write_roles(maps.NO_NODES)
        assert wait_for("the alert", firing) == ["AwsAuthGuardChangeBlocked"]

        for panel in json.loads((CHART / "files/dashboard.json").read_text())["panels"]:
            for target in (target for target in panel.get("targets", []) if "_watch_" not in target["expr"]):
                expression = target["expr"].replace("$__rate_interval", "1m").replace("$__range", "1h")
                assert query(expression.replace("$cluster", ".*")), target
                assert not query(f"({expression.replace('$cluster', 'elsewhere')}) != 0"), target

    for pod in guard.pods:
        assert run("promtool", "check", "metrics", stdin=pod.get("/metrics")[1], check=False).stderr == ""
