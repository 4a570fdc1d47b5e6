"""Upgrades, drains and failures, under real kubelets."""

import contextlib

import pytest
from support import frozen, traffic

from harness import maps
from harness.certificates import inject_like_cert_manager, install_cert_manager_kinds, store_pair
from harness.paths import ROOT
from harness.processes import wait_for
from harness.release import NAME
from harness.rig.cluster import PATIENCE_SECONDS
from harness.stranger import are_paths_secret

from .conftest import FIRST_RELEASE, REPOSITORY

pytestmark = [pytest.mark.rig, pytest.mark.slow]


@contextlib.contextmanager
def guarded_throughout(guard):
    """Every harmful write is denied. Only a time-out is put down to the emulator."""
    with traffic(lambda *_: guard.cluster.write_roles(maps.NO_NODES, query="?dryRun=All"), 1, pause=1) as replies:
        yield
    answered = [reply for reply in replies if "deadline exceeded" not in reply.text and "Timeout" not in reply.text]
    assert answered and [reply.text for reply in answered if reply.status != 403] == []


def test_a_rolling_upgrade_from_the_first_release_keeps_what_it_stored(guard, chart):
    image = [f"--set=image.repository={REPOSITORY}", f"--set-string=image.tag={FIRST_RELEASE}"]
    guard.upgrade(ROOT / f"tests/stored/chart-{FIRST_RELEASE}.tgz", *image)
    guard.denial()
    [record] = wait_for("the record", lambda: guard.report("audit"), PATIENCE_SECONDS)
    [version] = wait_for("the version", lambda: guard.report("history"), PATIENCE_SECONDS)
    assert [item["protected"] for item in guard.report("status", "--all-contexts", "--timeout=5m")] == [True]
    assert guard.report("audit", "--all", "--all-contexts", "--timeout=5m") == [{"context": "local", **record}]
    authority = guard.rig.get("secret", "aws-auth-guard-ca", "-n", NAME)["data"]
    with guarded_throughout(guard):
        guard.upgrade(chart, "--reset-then-reuse-values", "--set=image.tag=")
    assert not any(FIRST_RELEASE in pod["spec"]["containers"][0]["image"] for pod in guard.pods())
    assert guard.rig.get("secret", "aws-auth-guard-ca", "-n", NAME)["data"] == authority
    assert guard.report("audit")[0]["firstSeen"] == record["firstSeen"]
    assert guard.report("history") == [version]
    with guarded_throughout(guard):
        wait_for("secret paths", lambda: are_paths_secret(guard.cluster), PATIENCE_SECONDS)
    guard.wait_until_protected()


def test_replicas_stay_apart_and_outlast_a_frozen_node_and_a_drain(guard, chart, rig):
    guard.upgrade(chart)
    guard.denial()
    with guarded_throughout(guard):
        for _ in range(4):
            rig.cluster.kubectl("rollout", "restart", "deployment", NAME, "-n", NAME)
            guard.wait_for_rollout()
            assert guard.nodes() == ["node1", "node2"]

    with frozen(rig.machines["node1"]):
        harmless = (maps.GOOD + maps.viewer(f"new-{number}") for number in range(100_000))
        ten_in_a_row = lambda: all(rig.cluster.write_roles(next(harmless)).status == 200 for _ in range(10))  # noqa: E731
        wait_for("the other replica to take every write", ten_in_a_row, PATIENCE_SECONDS)
        assert maps.ROLE + "nodes" in guard.denial()
    rig.wait_for_nodes()
    guard.wait_for_rollout()

    try:
        with guarded_throughout(guard):
            rig.cluster.kubectl("drain", "node2")
            guard.wait_for_rollout()
        assert guard.nodes() == ["node1", "node1"]
    finally:
        rig.cluster.kubectl("uncordon", "node2")


def test_on_the_hosts_network_it_rolls_with_no_spare_node(guard, chart, rig):
    # No Pod Security level below this one admits hostNetwork.
    rig.cluster.kubectl("label", "namespace", NAME, "--overwrite", "pod-security.kubernetes.io/enforce=privileged")
    guard.upgrade(chart, "--set=hostNetwork=true", "--set=ports.webhook=10260", "--set=ports.metrics=10261")
    assert all(pod["status"]["podIP"] == pod["status"]["hostIP"] for pod in guard.pods())
    guard.denial()
    with guarded_throughout(guard):
        guard.upgrade(chart, "--reuse-values", "--set=podLabels.round=two")


def test_every_change_of_tls_source_is_a_plain_upgrade(guard, chart, rig, tmp_path):
    install_cert_manager_kinds(rig.cluster)
    own = store_pair(rig.cluster, "own", tmp_path / "own")
    issued = store_pair(rig.cluster, "aws-auth-guard-tls", tmp_path / "issued")
    guard.upgrade(chart, "--set=tls.secretName=own", f"--set-file=tls.caBundle={own}")
    guard.denial()

    def change_to(source):
        guard.helm("upgrade", NAME, chart, "--reuse-values", f"--set=tls.source={source}")
        if source == "cert-manager":
            inject_like_cert_manager(rig.cluster, issued)
        guard.wait_for_rollout()

    for source in ("secret", "self-managed", "cert-manager", "secret", "cert-manager", "self-managed"):
        # cert-manager replaces the bundle, so the old pods are not trusted while they last.
        with contextlib.nullcontext() if source == "cert-manager" else guarded_throughout(guard):
            change_to(source)
        guard.wait_until_protected()
        assert maps.ROLE + "nodes" in guard.denial()
