import base64
import contextlib
import json
import time

import pytest
from support import traffic

from harness import maps
from harness.certificates import inject_like_cert_manager, install_cert_manager_kinds, store_pair
from harness.paths import CHART, ROOT
from harness.processes import run, wait_for
from harness.release import CONFIGURATION, NAME, WITH_IMAGE

SECRET = f"/api/v1/namespaces/{NAME}/secrets/aws-auth-guard-ca"


def bundles(cluster):
    webhooks = cluster.request("GET", CONFIGURATION).json["webhooks"]
    return [base64.b64decode(webhook["clientConfig"].get("caBundle", "")).decode() for webhook in webhooks]


def set_bundles(cluster, pem):
    value = base64.b64encode(pem.encode()).decode()
    patch = [{"op": "replace", "path": f"/webhooks/{n}/clientConfig/caBundle", "value": value} for n in (0, 1)]
    cluster.kubectl("patch", "validatingwebhookconfiguration", NAME, "--type=json", "-p", json.dumps(patch))


def certificates_served(guard):
    return min(len(pod.logged("serving a new certificate")) for pod in guard.pods)


def fresh_handshakes(guard):
    """Each pod's certificate verifies against the bundle as it stands."""
    (guard.folder / "bundle.pem").write_text(bundles(guard.cluster)[0])
    options = ["-CAfile", guard.folder / "bundle.pem", "-verify_return_error", "-verify_hostname", f"{NAME}.{NAME}.svc"]
    return all(
        run("openssl", "s_client", "-connect", f"127.0.0.1:{pod.port}", *options, check=False).returncode == 0
        for pod in guard.pods
    )


def test_replicas_that_start_together_share_one_ca(release, cluster):
    release.install(replicaCount=4).wait_for_status(None)
    ca = base64.b64decode(cluster.request("GET", SECRET).json["data"]["ca.crt"]).decode()
    assert [bundle.split() for bundle in bundles(cluster)] == [ca.split()] * 3
    assert fresh_handshakes(release)
    assert release.metric("ca_bundle_matches") == 4


def test_renewal_fails_no_request(release, cluster):
    release.install(tls={"caLifetime": "21s"}).wait_for_status(None)
    with traffic(lambda *_: cluster.write_roles(maps.NO_NODES).status, writers=2) as statuses:
        while certificates_served(release) < 3:
            assert fresh_handshakes(release) and len(statuses) < 5000
            time.sleep(0.3)
    assert set(statuses) == {403}
    assert bundles(cluster)[0].count("BEGIN") <= 2, "expired CAs leave the bundle"


def test_it_recovers_and_never_undoes_the_last_exit(guard, cluster):
    with traffic(lambda *_: cluster.write_roles(maps.NO_NODES).status, writers=1) as statuses:
        cluster.request("DELETE", SECRET)
        wait_for("a new CA", lambda: certificates_served(guard) == 2)
        cluster.request("PATCH", SECRET, {"data": {"ca.key": "anVuaw=="}})
        wait_for("a broken CA to be replaced", lambda: certificates_served(guard) == 3)
    assert set(statuses) == {403}

    set_bundles(cluster, "")
    wait_for("the bundle", lambda: all(bundles(cluster)))
    guard.wait_for_status(None)
    assert fresh_handshakes(guard)

    guard.unregister()
    guard.roll()
    assert guard.metric("webhook_registered") == 0
    assert cluster.request("GET", CONFIGURATION).status == 404
    guard.apply_chart()
    guard.wait_for_status(None)


def test_a_ca_secret_in_format_1_is_adopted(release, cluster, tmp_path):
    """Made here, since no private key is committed."""
    key, certificate = tmp_path / "ca.key", tmp_path / "ca.crt"
    options = [
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-days",
        "365",
        "-subj",
        "/CN=aws-auth-guard CA",
    ]
    run("openssl", "req", "-x509", *options, "-keyout", key, "-out", certificate)
    release.apply_chart()
    cluster.kubectl(
        "create",
        "secret",
        "generic",
        "aws-auth-guard-ca",
        "-n",
        NAME,
        f"--from-file={key}",
        f"--from-file={certificate}",
    )
    release.start_pods(1)
    release.wait_for_status(None)
    assert bundles(cluster)[0].split() == certificate.read_text().split()


def test_the_users_own_secret_is_reloaded_and_a_bad_one_ignored(release, cluster, tmp_path):
    def store(folder, days):
        printed = run(ROOT / "certs/make-pair", NAME, folder, days).stdout
        cluster.shell(next(line for line in printed.splitlines() if "kubectl" in line))
        return (folder / "ca.crt").read_text()

    def days_left():
        return round((release.metric("certificate_expiry_timestamp_seconds") / 2 - time.time()) / 86400)

    cluster.kubectl("create", "namespace", NAME, check=False)
    ca = store(tmp_path / "it's mine", "30")
    release.install(tls={"source": "secret", "secretName": "aws-auth-guard-tls", "caBundle": ca}).wait_for_status(None)
    assert store(tmp_path / "it's mine", "90") == ca
    release.sync_volumes()
    wait_for("the new pair", lambda: days_left() == 90)

    cluster.request(
        "PATCH",
        f"/api/v1/namespaces/{NAME}/secrets/aws-auth-guard-tls",
        {"data": {"tls.crt": base64.b64encode(ca.encode()).decode()}},
    )
    release.sync_volumes()
    wait_for("the complaint", lambda: all(pod.logged("keeping the last good certificate") for pod in release.pods))
    assert fresh_handshakes(release) and days_left() == 90

    set_bundles(cluster, store(tmp_path / "another CA", "30"))
    release.wait_for_status("certificate_mismatch")
    wait_for("the gauge", lambda: release.metric("ca_bundle_matches") == 0)


@contextlib.contextmanager
def registered_throughout(cluster):
    """Replays every change afterwards, so that no gap is too short to be seen."""
    path = CONFIGURATION.removesuffix(f"/{NAME}")
    since = cluster.request("GET", path).json["metadata"]["resourceVersion"]
    yield
    events = cluster.request("GET", f"{path}?watch=1&timeoutSeconds=1&resourceVersion={since}").text
    names = {NAME}
    for event in map(json.loads, events.splitlines()):
        name = event["object"]["metadata"]["name"]
        names = names - {name} if event["type"] == "DELETED" else names | {name}
        assert names
        assert name == NAME or {hook["failurePolicy"] for hook in event["object"]["webhooks"]} == {"Ignore"}
    assert names == {NAME}


@pytest.mark.parametrize("server_side", ["true", pytest.param("false", marks=pytest.mark.slow)])
def test_every_change_of_source_is_a_plain_upgrade(release, cluster, tmp_path, server_side):
    """Helm 4 applies on the server, unless Helm 3 made the release."""
    install_cert_manager_kinds(cluster)
    options = [WITH_IMAGE, f"--server-side={server_side}", "--set=drainDelaySeconds=1"]
    release.helm("install", "--create-namespace", NAME, CHART, *options)
    release.serve()
    own = store_pair(cluster, "own", tmp_path / "own")
    issued = store_pair(cluster, "aws-auth-guard-tls", tmp_path / "issued")
    release.start_pods(1)
    flags = ["--reuse-values", "--set=tls.secretName=own", f"--set-file=tls.caBundle={own}"]
    for source in ("secret", "self-managed", "cert-manager", "secret", "cert-manager", "self-managed"):
        with registered_throughout(cluster):
            release.helm("upgrade", NAME, CHART, *flags, f"--set=tls.source={source}")
        assert fresh_handshakes(release), f"the old pod is trusted on the way to {source}"
        if source == "cert-manager":
            inject_like_cert_manager(cluster, issued)
        release.roll()
        assert fresh_handshakes(release)
        for bindings in ("off", "warn"):
            release.helm("upgrade", NAME, CHART, "--reuse-values", f"--set=rules.bindingsMode={bindings}")
        if source == "cert-manager":
            inject_like_cert_manager(cluster, issued)
        release.wait_for_status(None)
        assert fresh_handshakes(release)


@pytest.mark.slow
def test_a_rollback_to_a_mounted_secret_works_as_documented(release, cluster, tmp_path):
    cluster.kubectl("create", "namespace", NAME, check=False)
    own = store_pair(cluster, "own", tmp_path / "own").read_text()
    release.install(tls={"source": "secret", "secretName": "own", "caBundle": own})
    release.apply_chart()
    release.roll()
    with pytest.raises(RuntimeError, match="conflict"):
        release.helm("rollback", NAME, "1")
    release.helm("rollback", NAME, "1", "--force-conflicts")
    release.roll()
    assert fresh_handshakes(release)


def test_status_names_a_mismatch_that_failing_open_hides(release, cluster, tmp_path):
    cluster.kubectl("create", "namespace", NAME, check=False)
    stale = store_pair(cluster, "own", tmp_path / "stale").read_text()
    own = store_pair(cluster, "own", tmp_path / "own").read_text()
    release.install(failOpen=True, tls={"source": "secret", "secretName": "own", "caBundle": stale})
    assert release.report("status")["cause"] == "certificate_mismatch"
    release.apply_chart(failOpen=True, tls={"source": "secret", "secretName": "own", "caBundle": own})
    release.wait_for_status(None)
    release.kill_pods()
    release.wait_for_status("unreachable")
