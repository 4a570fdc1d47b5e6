"""What scripts/release builds, under real kubelets."""

import json

import pytest

from harness import maps
from harness.processes import run, wait_for
from harness.release import NAME
from harness.rig.cluster import PATIENCE_SECONDS

pytestmark = [pytest.mark.rig, pytest.mark.slow]


def test_the_chart_installs_denies_and_learns_roles_from_real_kubelets(guard, chart):
    guard.upgrade(chart)
    assert guard.nodes() == ["node1", "node2"]
    assert maps.ROLE + "nodes" in guard.denial()
    guard.wait_until_protected()
    assert wait_for("the record", lambda: guard.report("audit"), PATIENCE_SECONDS)[0]["verdict"] == "denied"

    requests = guard.rig.get("certificatesigningrequests")["items"]
    assert {request["spec"]["signerName"] for request in requests} == {"kubernetes.io/kubelet-serving"}
    wait_for("the nodes' role", lambda: "2 Ready nodes use the role" in guard.denial(), PATIENCE_SECONDS)


def test_the_manifests_install_and_deny(guard, dist):
    guard.cluster.kubectl("apply", "-f", next(dist.glob("*-enforce.yaml")))
    guard.wait_for_rollout()
    assert maps.ROLE + "nodes" in guard.denial()


def test_the_manifests_warn_and_then_enforce(guard, dist):
    guard.cluster.kubectl("apply", "-f", next(dist.glob("*-warn.yaml")))
    guard.wait_for_rollout()
    wait_for("warn mode", lambda: guard.report("status")["cause"] == "warn_mode", PATIENCE_SECONDS)
    guard.cluster.kubectl("apply", "-f", next(dist.glob("*-enforce.yaml")))
    guard.wait_for_rollout()
    assert maps.ROLE + "nodes" in guard.denial()


def test_the_rest_of_a_release_is_whole(dist, cli):
    checked = run("sha256sum", "--check", "SHA256SUMS", cwd=dist).stdout.splitlines()
    assert len(checked) == len(list(dist.iterdir())) - 1 == 6
    components = json.loads(next(dist.glob("*.cdx.json")).read_text())["components"]
    assert {"rustls", "kube", NAME} <= {component["name"] for component in components}
    assert len(list(cli.parent.glob("completions/*"))) == 4
    kubectl = run("sh", "-c", 'PATH="$0:$PATH" kubectl aws-auth-guard status --help', cli.parent, cwd=cli.parent)
    assert "Usage: kubectl aws-auth-guard status" in kubectl.stdout
