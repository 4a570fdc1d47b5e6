"""The API server and a stranger call the same real pods."""

import urllib.request

import pytest

from harness import maps
from harness.certificates import inject_like_cert_manager, install_cert_manager_kinds, store_pair
from harness.processes import wait_for
from harness.rig.cluster import PATIENCE_SECONDS
from harness.stranger import GUESSES, TURNED_AWAY, are_paths_secret, forge

pytestmark = [pytest.mark.rig, pytest.mark.slow]


def series(address):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}:8080/metrics", timeout=60) as response:
        return set(response.read().decode().splitlines())


@pytest.mark.parametrize("source", ["self-managed", "secret", "cert-manager"])
def test_real_pods_believe_only_the_api_server(guard, chart, tmp_path, source):
    install_cert_manager_kinds(guard.cluster)
    ca = store_pair(guard.cluster, "aws-auth-guard-tls", tmp_path)
    tls = [f"--set=tls.source={source},tls.secretName=aws-auth-guard-tls", f"--set-file=tls.caBundle={ca}"]
    guard.upgrade(chart, *tls)
    if source == "cert-manager":
        inject_like_cert_manager(guard.cluster, ca)
    assert are_paths_secret(guard.cluster)

    addresses = [pod["status"]["podIP"] for pod in guard.pods()]
    assert len(addresses) == 2
    wait_for("the first version", lambda: guard.report("history"), PATIENCE_SECONDS)
    for address in addresses:
        before = series(address)
        assert {forge(9443, path, address) for path in GUESSES} == {TURNED_AWAY}
        refused = f'aws_auth_guard_refused_requests_total{{cause="unknown_path"}} {len(GUESSES)}'
        assert series(address) - before == {refused}

    assert maps.ROLE + "nodes" in guard.denial()
    guard.wait_until_protected()
    records = wait_for("the record", lambda: guard.report("audit", "--all"), PATIENCE_SECONDS)
    assert {record["user"] for record in records} == {"admin"}
