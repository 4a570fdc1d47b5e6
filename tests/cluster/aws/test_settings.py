"""Networks and profiles as companies have them."""

import socket
import ssl

import pytest

from harness import maps
from harness.aws.endpoint import Endpoint
from harness.processes import run


def test_no_proxy_is_honoured_for_aws_and_for_the_cluster(cloud):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        env = {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "AWS_MAX_ATTEMPTS": "1"}
        assert cloud.command(cloud.ops, "doctor", "--cluster=prod", **env).returncode == 2
        for more in ({}, {"KUBECONFIG": str(cloud.kubeconfig())}):
            result = cloud.command(
                cloud.ops, "doctor", "--cluster=prod", NO_PROXY="example.com,127.0.0.0/8", **env, **more
            )
            assert result.returncode == 0 and "Not checked" not in result.stdout, result


def test_aws_ca_bundle_is_trusted_or_named(cloud, tmp_path):
    key, certificate, junk = tmp_path / "key", tmp_path / "ca.pem", tmp_path / "junk.pem"
    subject = ["-subj", "/CN=aws", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *subject)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    junk.write_text("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
    with Endpoint(cloud.account.port, tls) as endpoint:
        endpoint.eks, endpoint.where = cloud.eks, cloud.endpoint.where
        env = {"AWS_ENDPOINT_URL": endpoint.url, "AWS_MAX_ATTEMPTS": "1"}
        untrusted, trusted, missing, spoilt = (
            cloud.command(cloud.ops, "doctor", "--cluster=prod", AWS_CA_BUNDLE=str(bundle), **env)
            for bundle in ("", certificate, tmp_path / "missing", junk)
        )
        endpoint.shutdown()
    assert (untrusted.returncode, trusted.returncode) == (2, 0), (untrusted, trusted)
    assert all(result.returncode == 2 and "AWS_CA_BUNDLE names" in result.stderr for result in (missing, spoilt))


def test_a_profile_that_needs_mfa_is_named_with_the_way_round(cloud, tmp_path):
    (tmp_path / "config").write_text(
        f"[profile base]\naws_access_key_id = none\naws_secret_access_key = none\n"
        f"[profile ops]\nsource_profile = base\nrole_arn = {cloud.ops.iam_arn}\nmfa_serial = device\n"
    )
    cloud.conditions.denied = {"sts:AssumeRole"}
    result = cloud.command(None, "doctor", "--cluster=prod", "--profile=ops", AWS_CONFIG_FILE=str(tmp_path / "config"))
    assert result.returncode == 2 and "mfa_serial" in result.stderr and "export-credentials" in result.stderr


def test_a_token_for_a_local_cluster_on_outposts_names_its_id(cloud, monkeypatch):
    cloud.eks.token_name = "0a1b2c3d"
    monkeypatch.setitem(cloud.endpoint.where, "id", "0a1b2c3d")
    assert "map" in cloud.report(cloud.ops, "doctor", status=2)["notChecked"]
    monkeypatch.setitem(cloud.endpoint.where, "outpostConfig", {"outpostArns": [], "controlPlaneInstanceType": "m5"})
    assert cloud.report(cloud.ops, "doctor")["notChecked"] == []


@pytest.mark.parametrize(
    "command", ["show", "status", "audit", "history", "restore", "doctor", "migrate", f"allow {maps.ROLE}a"]
)
def test_a_401_names_rescue(cloud, command):
    result = cloud.command(cloud.account.user("stranger"), *command.split(), KUBECONFIG=str(cloud.kubeconfig()))
    assert result.returncode == 2 and "aws-auth-guard rescue" in result.stderr, result
