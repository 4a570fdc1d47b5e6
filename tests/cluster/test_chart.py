"""What the chart renders, and what the API server makes of it."""

import json
import re

import pytest
import yaml

from harness import maps
from harness.paths import CHART, ROOT
from harness.processes import run
from harness.release import IMAGE, NAME, WITH_IMAGE

RUNBOOK = "https://example.test/runbook.md"


def template(*arguments, check=True):
    return run(
        "helm",
        "template",
        NAME,
        CHART,
        "--namespace=guard",
        "--kube-version=1.34.1-eks-113cf36",
        WITH_IMAGE,
        *arguments,
        check=check,
    )


def rendered(kind, *arguments):
    return [o for o in yaml.safe_load_all(template(*arguments).stdout) if o and o["kind"] == kind]


def test_it_renders_the_same_bytes_every_time():
    assert template().stdout == template().stdout
    run("helm", "lint", "--strict", CHART, WITH_IMAGE)


def test_the_chart_and_the_binary_have_one_version():
    [version] = re.findall(r'^version = "(.*)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version
    [deployment] = rendered("Deployment", "--set=image.repository=example.test/guard")
    assert deployment["spec"]["template"]["spec"]["containers"][0]["image"] == f"example.test/guard:{version}"


@pytest.mark.parametrize(
    ("argument", "complaint"),
    [
        ("--set=mdoe=warn", "mdoe"),
        ("--set=image.repository=", "image.repository is not set"),
        ("--set=rules.bindingsMode=null", "rules.bindingsMode"),
        ("--set=mode=audit", "mode"),
        ("--set=rules.protected={a}", "protected"),
        ("--set=rules.protect={role/ci}", "protect"),
        ("--set=ports.webhook=443", "webhook"),
        ("--set=tls.source=secret", "tls."),
        ("--kube-version=1.29.0", "kubeVersion"),
    ],
)
def test_a_mistake_is_rejected(argument, complaint):
    result = template(argument, check=False)
    assert result.returncode != 0 and complaint in result.stderr


def guard_arguments(deployment):
    return deployment["spec"]["template"]["spec"]["containers"][0]["args"]


def test_the_defaults_enforce_bindings_and_keep_records_for_a_yearly_audit():
    [deployment] = rendered("Deployment")
    assert {"--bindings-mode=enforce", "--keep-records-for=400d"} <= set(guard_arguments(deployment))


def test_only_a_released_chart_renders_without_an_image(tmp_path):
    refused = run("helm", "template", CHART, check=False)
    assert refused.returncode != 0 and "--set image.repository=" in refused.stderr

    settings = {"RELEASE_FOLDER": str(tmp_path), "RELEASE_REPOSITORY": IMAGE, "RELEASE_RUNBOOK": RUNBOOK}
    run(ROOT / "scripts/release", "chart", env=settings)
    [packed] = tmp_path.glob("*.tgz")
    output = run("helm", "template", packed, "--set=prometheusRule.enabled=true").stdout
    assert f'image: "{IMAGE}:' in output and f"runbook_url: {RUNBOOK}#" in output


def test_alerts_link_to_the_runbook_only_once_its_address_is_set():
    flag = "--set=prometheusRule.enabled=true"
    assert "runbook_url" not in template(flag).stdout + (CHART / "files/alerts.yaml").read_text()
    [rule] = rendered("PrometheusRule", flag, f"--set=prometheusRule.runbookUrl={RUNBOOK}")
    links = [alert["annotations"]["runbook_url"] for group in rule["spec"]["groups"] for alert in group["rules"]]
    assert links[0] == f"{RUNBOOK}#a-change-was-blocked"


@pytest.mark.parametrize(
    ("values", "warns"),
    [
        ("webhook.enabled=false", True),
        ("webhook.enabled=true", False),
        ("webhook.enabled=false,watch.enabled=true,watch.cluster=prod", False),
    ],
)
def test_the_notes_warn_when_nothing_is_on(release, values, warns):
    output = release.helm("install", NAME, CHART, WITH_IMAGE, "--dry-run=client", f"--set={values}").stdout
    assert ("neither the webhook nor the watcher" in output) == warns


@pytest.mark.parametrize("earlier", ["513f729", "cfe7b64", "495231a"])
def test_an_earlier_releases_defaults_are_refused_and_the_users_values_kept(release, cluster, earlier):
    def arguments():
        return set(guard_arguments(json.loads(cluster.kubectl("get", "deploy", NAME, "-n", NAME, "-ojson").stdout)))

    chart = ROOT / f"tests/stored/chart-{earlier}.tgz"
    release.helm("install", "--create-namespace", NAME, chart, WITH_IMAGE, "--set=audit.keepVersions=7")
    with pytest.raises(RuntimeError, match="--reset-then-reuse-values"):
        release.helm("upgrade", NAME, CHART, "--reuse-values")

    release.helm("upgrade", NAME, CHART, "--reset-then-reuse-values")
    assert {"--bindings-mode=enforce", "--keep-versions=7"} <= arguments()
    release.helm("upgrade", NAME, CHART, "--reuse-values", "--set=rules.bindingsMode=warn")
    assert {"--bindings-mode=warn", "--keep-versions=7"} <= arguments()


def test_cert_manager_issues_what_the_pod_mounts_and_the_webhook_trusts():
    flag = "--set=tls.source=cert-manager"
    issuers = {issuer["metadata"]["name"] for issuer in rendered("Issuer", flag)}
    certificates = {c["metadata"]["name"]: c["spec"] for c in rendered("Certificate", flag)}
    [webhook], [deployment] = rendered("ValidatingWebhookConfiguration", flag), rendered("Deployment", flag)
    assert webhook["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] == f"guard/{NAME}"
    assert certificates[NAME]["dnsNames"] == [f"{NAME}.guard.svc"]
    assert (
        certificates[NAME]["secretName"] == deployment["spec"]["template"]["spec"]["volumes"][0]["secret"]["secretName"]
    )
    assert {certificate["issuerRef"]["name"] for certificate in certificates.values()} == issuers
    assert rendered("Issuer", flag, "--set=tls.issuerRef.name=own") == []


def test_monitoring_follows_the_prometheus_operator():
    assert rendered("PrometheusRule") == rendered("ServiceMonitor") == []
    flags = ["--api-versions=monitoring.coreos.com/v1", "--set=prometheusRule.labels.release=kps"]
    [rule], [monitor], [service] = (rendered(kind, *flags) for kind in ("PrometheusRule", "ServiceMonitor", "Service"))
    assert rule["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert rule["metadata"]["labels"]["release"] == "kps"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]


def test_the_pod_meets_the_restricted_profile_and_every_option_is_valid(release, cluster):
    release.apply_chart()
    pod = json.loads(cluster.kubectl("get", "deployment", NAME, "-n", NAME, "-ojson").stdout)["spec"]["template"]
    cluster.kubectl("label", "namespace", NAME, "pod-security.kubernetes.io/enforce=restricted")
    pod = {**pod, "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "guard", "namespace": NAME}}
    cluster.kubectl("create", "--dry-run=server", "-f-", stdin=json.dumps(pod))
    cluster.kubectl("label", "namespace", NAME, "pod-security.kubernetes.io/enforce-")

    policy = {"enabled": True, "webhookFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}
    ports = {"webhook": 10260, "metrics": 10261}
    release.apply_chart(
        hostNetwork=True, ports=ports, networkPolicy=policy, tolerations=[{"operator": "Exists"}], podLabels={"a": "b"}
    )
    spec = json.loads(cluster.kubectl("get", "deployment", NAME, "-n", NAME, "-ojson").stdout)["spec"]["template"][
        "spec"
    ]
    assert spec["hostNetwork"] and spec["tolerations"] == [{"operator": "Exists"}]
    assert "--listen=:10260" in spec["containers"][0]["args"]
    assert "10261" in cluster.kubectl("get", "networkpolicy", NAME, "-n", NAME, "-ojson").stdout


def test_in_kube_system_the_guard_still_cannot_write_aws_auth(make_release, cluster):
    # Helm ties a kept CRD to the namespace that first installed it.
    cluster.kubectl("delete", "crd", "-l", f"app.kubernetes.io/name={NAME}")
    guard = make_release("kube-system").install()
    guard.wait_for_status(None)
    account = f"--as=system:serviceaccount:kube-system:{NAME}"
    forbidden = [(verb, "configmaps/aws-auth") for verb in ("create", "update", "patch", "delete", "deletecollection")]
    forbidden += [
        ("create", "validatingwebhookconfigurations"),
        ("create", "secrets"),
        ("list", "secrets"),
        ("create", "pods"),
    ]
    for verb, resource in forbidden:
        answer = cluster.kubectl("auth", "can-i", verb, resource, "-n", "kube-system", account, check=False)
        assert answer.stdout.strip() == "no", (verb, resource)
    assert cluster.write_roles(maps.NO_NODES).status == 403
    guard.uninstall()
    cluster.kubectl("delete", "crd", "-l", f"app.kubernetes.io/name={NAME}")


def test_a_later_install_in_another_namespace_takes_over_the_kept_crds(release, cluster):
    release.apply_chart()
    release.uninstall()
    elsewhere = ["--namespace=elsewhere", "--create-namespace", "--take-ownership"]
    run("helm", "install", NAME, CHART, WITH_IMAGE, *elsewhere, env=cluster.env)
    run("helm", "uninstall", NAME, elsewhere[0], env=cluster.env)
    assert cluster.kubectl("delete", "crd", "-l", f"app.kubernetes.io/name={NAME}").stdout.count("deleted") == 4


def test_the_guard_may_only_watch_nodes_and_only_if_it_tracks_them():
    def rights(*flags):
        [role] = rendered("ClusterRole", *flags)
        return {resource: rule["verbs"] for rule in role["rules"] for resource in rule["resources"]}

    gained = {name: verbs for name, verbs in rights().items() if name not in rights("--set=nodes.track=false")}
    assert gained == dict.fromkeys(("nodes", "certificatesigningrequests"), ["list", "watch"])
    for value, webhooks in (("enforce", 3), ("off", 2), ("false", 2)):
        [configuration] = rendered("ValidatingWebhookConfiguration", f"--set=rules.bindingsMode={value}")
        assert len(configuration["webhooks"]) == webhooks


@pytest.mark.parametrize(
    ("values", "ports"),
    [
        ("ports.webhook=10260,ports.metrics=10261", [10260, 10261]),
        ("service.port=443", [443, 8080]),
        ("service.port=443,service.metricsPort=80,networkPolicy.enabled=true", [9443, 8080]),
    ],
)
def test_the_service_has_the_pods_ports_unless_it_safely_may_differ(values, ports):
    [service], [configuration] = (rendered(k, f"--set={values}") for k in ("Service", "ValidatingWebhookConfiguration"))
    assert [port["port"] for port in service["spec"]["ports"]] == ports
    assert {webhook["clientConfig"]["service"]["port"] for webhook in configuration["webhooks"]} == {ports[0]}


def test_the_spread_over_zones_joins_a_users_affinity_and_yields_to_their_spread():
    def pod(**values):
        [deployment] = rendered("Deployment", *[f"--set-json={name}={json.dumps(v)}" for name, v in values.items()])
        return deployment["spec"]["template"]["spec"]

    assert [spread["topologyKey"] for spread in pod()["topologySpreadConstraints"]] == ["kubernetes.io/hostname"]
    assert set(pod(affinity={"nodeAffinity": {"a": []}})["affinity"]) == {"nodeAffinity", "podAntiAffinity"}
    assert pod(affinity={"podAntiAffinity": {"a": []}})["affinity"] == {"podAntiAffinity": {"a": []}}
    assert "affinity" not in pod(topologySpreadConstraints=[{"topologyKey": "rack"}])
