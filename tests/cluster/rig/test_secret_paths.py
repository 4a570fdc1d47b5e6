"""The API server and a stranger call the same real pods."""

import functools
import http.client
import urllib.request

import pytest

from harness import maps
from harness.certificates import inject_like_cert_manager, install_cert_manager_kinds, store_pair
from harness.processes import wait_for
from harness.rig.cluster import PATIENCE_SECONDS
from harness.stranger import GUESSES, TURNED_AWAY, are_paths_secret, forge

pytestmark = [pytest.mark.rig, pytest.mark.slow]

STARTED = "aws_auth_guard_start_time_seconds"
REFUSED = 'aws_auth_guard_refused_requests_total{cause="unknown_path"}'
# A believed review would move these. Others move by themselves as nodes and controllers come up.
VERDICTS = ("aws_auth_guard_reviews_total", "aws_auth_guard_blocked_changes_total")


def series(address):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}:8080/metrics", timeout=60) as response:
        lines = response.read().decode().splitlines()
    samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name: float(value) for name, value in samples}


def moved_by_guesses(address):
    """How far each counter moved, or None if the container restarted meanwhile, as a slow emulated one may."""
    try:
        before = series(address)
        answers = {forge(9443, path, address) for path in GUESSES}
        after = series(address)
    except http.client.HTTPException:
        return None
    assert answers == {TURNED_AWAY}
    if after[STARTED] != before[STARTED]:
        return None
    return {name: after[name] - before[name] for name in after if name.startswith((REFUSED, *VERDICTS))}


@pytest.mark.parametrize("source", ["self-managed", "secret", "cert-manager"])
def test_real_pods_believe_only_the_api_server(guard, chart, tmp_path, source):
    install_cert_manager_kinds(guard.cluster)
    ca = store_pair(guard.cluster, "aws-auth-guard-tls", tmp_path)
    tls = [f"--set=tls.source={source},tls.secretName=aws-auth-guard-tls", f"--set-file=tls.caBundle={ca}"]
    guard.upgrade(chart, *tls)
    if source == "cert-manager":
        inject_like_cert_manager(guard.cluster, ca)
    assert are_paths_secret(guard.cluster)
    guard.wait_until_protected()

    addresses = [pod["status"]["podIP"] for pod in guard.pods()]
    assert len(addresses) == 2
    for address in addresses:
        moved = wait_for("the pod to answer", functools.partial(moved_by_guesses, address), PATIENCE_SECONDS)
        assert {name: count for name, count in moved.items() if count} == {REFUSED: len(GUESSES)}

    assert maps.ROLE + "nodes" in guard.denial()
    wait_for("the record", lambda: guard.report("audit", "--user=admin"), PATIENCE_SECONDS)
    assert guard.report("audit", "--all", "--user=pat") == []
