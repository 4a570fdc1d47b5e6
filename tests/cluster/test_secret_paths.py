"""The guard believes only the API server, and never turns it away."""

import contextlib
import json
import time

import pytest
from support import flushed, settled_history, traffic

from harness import maps, objects
from harness.certificates import inject_like_cert_manager, install_cert_manager_kinds, store_pair
from harness.earlier import earlier_binary
from harness.paths import CHART, DEBUG_BINARY, ROOT
from harness.processes import run, wait_for
from harness.release import CONFIGURATION, NAME, WITH_IMAGE, webhook_paths
from harness.stranger import GUESSES, TURNED_AWAY, are_paths_secret, forge

DEPLOYMENT = f"/apis/apps/v1/namespaces/{NAME}/deployments/{NAME}"
FIXED_PATHS = ["/validate"] * 3
EARLIER = "495231a"
EARLIER_CHART = ROOT / f"tests/stored/chart-{EARLIER}.tgz"
VALUES = [WITH_IMAGE, "--set=drainDelaySeconds=2"]


def answers(guard, *paths):
    return {forge(pod.port, path) for pod in guard.pods for path in paths}


def wait_until_secret(guard):
    wait_for("secret paths", lambda: are_paths_secret(guard.cluster), 90)
    wait_for("the guessable paths to expire", lambda: answers(guard, *GUESSES) == {TURNED_AWAY})


def set_paths(cluster, *paths):
    patch = [
        {"op": "add", "path": f"/webhooks/{index}/clientConfig/service/path", "value": path}
        for index, path in enumerate(paths)
    ]
    cluster.kubectl("patch", "validatingwebhookconfiguration", NAME, "--type=json", "--patch", json.dumps(patch))


@contextlib.contextmanager
def judged_throughout(cluster):
    """A call that fails shows as a 500 in the closed lane, and as a harmful write let through in the open one."""

    def harmful_write(writer, _):
        user = ["pat", "eks:node-manager"][writer]
        reply = cluster.write_roles(maps.node("nodes"), query="?dryRun=All", user=user)
        return "denied" if reply.status == 403 else reply.text

    with traffic(harmful_write, writers=2) as results:
        yield
    assert set(results) == {"denied"}


def series(pod):
    return set(pod.get("/metrics")[1].splitlines())


def stored_by_the_guard(cluster):
    kinds = "awsauthrecords,awsauthchanges,awsauthversions,awsauthstates,events"
    return cluster.kubectl("get", kinds, "--all-namespaces", "--output=json").stdout


def manifests(chart):
    return run("helm", "template", NAME, chart, f"--namespace={NAME}", *VALUES).stdout


@pytest.fixture
def without_helm(release, cluster):
    """For a guard that kubectl installs. Helm would not take over the CRDs that it leaves."""
    cluster.kubectl("create", "namespace", NAME, check=False)
    cluster.kubectl("delete", "crd", "-l", f"app.kubernetes.io/name={NAME}")
    yield release
    release.kill_pods()
    cluster.kubectl("delete", "validatingwebhookconfiguration", NAME)
    delete = ["delete", "--ignore-not-found", "-f-"]
    wait_for("the rest to go", lambda: cluster.kubectl(*delete, stdin=manifests(CHART), check=False).returncode == 0)


def test_a_forged_review_leaves_no_record_moves_nothing_and_learns_nothing(guard, cluster):
    settled_history(guard, 1)
    secret = guard.review_path()
    guesses = [*GUESSES, secret[:-1], secret + "0", secret.upper(), secret + "/more"]
    before = [series(pod) for pod in guard.pods]
    assert answers(guard, *guesses) == {TURNED_AWAY}

    refused = f'aws_auth_guard_refused_requests_total{{cause="unknown_path"}} {len(guesses)}'
    assert [series(pod) - earlier for pod, earlier in zip(guard.pods, before, strict=True)] == [{refused}] * 2
    assert guard.report("audit", "--all") == []
    assert not [line for pod in guard.pods for line in pod.logged("decision") if line["user"] == "pat"]

    # The same review counts at the right path, so it was only the path that kept it out.
    assert {status for status, _ in answers(guard, secret)} == {200}
    assert wait_for("the record", lambda: guard.report("audit"))[0]["user"] == "pat"


@pytest.mark.parametrize("source", ["self-managed", "secret", "cert-manager"])
def test_a_ready_replica_believes_only_the_api_server(release, cluster, tmp_path, source):
    cluster.kubectl("create", "namespace", NAME, check=False)
    ca = store_pair(cluster, "aws-auth-guard-tls", tmp_path)
    if source == "cert-manager":
        install_cert_manager_kinds(cluster)
    values = {"source": source, "secretName": "aws-auth-guard-tls", "caBundle": ca.read_text()}
    release.apply_chart(tls=values)
    assert webhook_paths(cluster) == ["/"] * 3
    if source == "cert-manager":
        inject_like_cert_manager(cluster, ca)
    release.start_pods()

    assert answers(release, *GUESSES) == {TURNED_AWAY}
    assert are_paths_secret(cluster) and release.metric("webhook_paths_secret") == 2
    assert cluster.write_roles(maps.NO_NODES).status == 403
    assert cluster.write_roles(maps.node("nodes"), user="eks:node-manager").status == 403
    cluster.request("POST", f"{objects.BINDINGS}?dryRun=All", objects.binding("sre", "sre"))
    wait_for("the binding's review", lambda: any("ClusterRoleBinding" in pod.log.read_text() for pod in release.pods))

    paths = webhook_paths(cluster)
    release.apply_chart(tls=values, logLevel="debug")
    assert webhook_paths(cluster) == paths


@pytest.mark.parametrize("how", [[], ["--server-side", "--force-conflicts"]])
def test_applying_the_manifests_again_keeps_the_paths(without_helm, cluster, how):
    cluster.kubectl("apply", *how, "-f-", stdin=manifests(CHART))
    without_helm.serve()
    without_helm.start_pods()
    paths = webhook_paths(cluster)
    with judged_throughout(cluster):
        cluster.kubectl("apply", *how, "-f-", stdin=manifests(CHART))
    assert are_paths_secret(cluster) and webhook_paths(cluster) == paths


def test_paths_change_under_traffic_and_the_old_ones_expire(guard, cluster):
    first = guard.review_path()
    with judged_throughout(cluster):
        for turn in range(10):
            set_paths(cluster, *(f"/validate/chosen-{turn}-{index}" for index in range(3)))
        assert guard.review_path() == "/validate/chosen-9-0"
        # An empty path is how a person asks for new secrets.
        set_paths(cluster, "", "", "")
        wait_for("new secrets", lambda: are_paths_secret(cluster))
        time.sleep(1)
    assert guard.metric("refused_requests_total") == 0
    wait_for("the old paths to expire", lambda: answers(guard, first, "/validate/chosen-9-0", "/") == {TURNED_AWAY})


def test_the_fixed_path_stays_until_the_rollout_is_over(guard, cluster):
    def report_pods(total, updated):
        generation = cluster.request("GET", DEPLOYMENT).json["metadata"]["generation"]
        status = {"observedGeneration": generation, "replicas": total, "updatedReplicas": updated}
        assert cluster.request("PATCH", f"{DEPLOYMENT}/status", {"status": status}).status == 200

    cluster.request("PATCH", DEPLOYMENT, {"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 1}}}})
    report_pods(total=3, updated=2)
    with judged_throughout(cluster):
        set_paths(cluster, *FIXED_PATHS)
        guard.start_pods(1)
        time.sleep(2)
        assert webhook_paths(cluster) == FIXED_PATHS and guard.metric("webhook_paths_secret") == 0
        report_pods(total=2, updated=2)
        wait_for("secret paths", lambda: are_paths_secret(cluster))


def test_a_guard_that_may_not_set_its_paths_still_serves_and_says_so(release, cluster, tmp_path):
    cluster.kubectl("create", "namespace", NAME, check=False)
    ca = store_pair(cluster, "own", tmp_path).read_text()
    release.apply_chart(tls={"source": "secret", "secretName": "own", "caBundle": ca})
    role = f"/apis/{objects.RBAC}/v1/clusterroles/{NAME}"
    rules = cluster.request("GET", role).json["rules"]
    read_only = [{**rule, "verbs": [verb for verb in rule["verbs"] if verb != "patch"]} for rule in rules]
    cluster.request("PATCH", role, {"rules": read_only})

    release.start_pods(1)
    assert cluster.write_roles(maps.NO_NODES).status == 403
    assert release.pods[0].logged("cannot make the webhook's paths secret")
    assert release.metric("webhook_paths_secret") == 0

    cluster.request("PATCH", role, {"rules": rules})
    wait_for("secret paths", lambda: are_paths_secret(cluster))


def test_nothing_that_the_guard_or_its_commands_write_holds_a_secret(release, cluster):
    guard = release.install(logLevel="debug")
    secrets = [path.removeprefix("/validate/") for path in webhook_paths(cluster)]
    assert cluster.write_roles(maps.NO_NODES).status == 403
    answers(guard, guard.review_path() + "0")
    flushed(guard)
    texts = [pod.get("/metrics")[1] for pod in guard.pods] + [stored_by_the_guard(cluster)]
    texts.append(guard.helm("get", "all", NAME).stdout)

    guard.kill_pods()
    assert secrets[0] in cluster.write_roles(maps.NO_NODES).text, "the API server's own error quotes the path"
    for arguments in (["status"], ["status", "--output=json"], ["status", "--all-contexts"], ["audit", "--all"]):
        result = guard.command(*arguments, check=False)
        texts += [result.stdout, result.stderr]
    texts += [pod.log.read_text() for pod in guard.all_pods]
    assert any("/validate/REDACTED" in text for text in texts)
    assert not [text for text in texts for secret in secrets if secret in text]


def install_the_earlier_release(release):
    release.binary = earlier_binary(EARLIER)
    release.serve()
    release.start_pods()
    release.binary = DEBUG_BINARY
    release.wait_for_status(None)


@contextlib.contextmanager
def every_write_passes_and_is_recorded(release):
    def harmless_write(_, turn):
        reply = release.cluster.write_roles(maps.GOOD + maps.viewer(f"dev-{turn}"), user=f"writer-{turn}")
        return "stored" if reply.status == 200 else reply.text

    with traffic(harmless_write, writers=1, pause=0.3) as results:
        yield
    assert set(results) == {"stored"}
    flushed(release)
    recorded = {record["user"] for record in release.report("audit", "--all")}
    assert {f"writer-{turn}" for turn in range(len(results))} <= recorded


@pytest.mark.slow
@pytest.mark.parametrize("server_side", ["true", "false"])
def test_a_helm_upgrade_from_the_fixed_path_and_a_rollback_refuse_nothing(release, cluster, server_side):
    release.helm("install", "--create-namespace", NAME, EARLIER_CHART, *VALUES, f"--server-side={server_side}")
    install_the_earlier_release(release)
    with every_write_passes_and_is_recorded(release):
        release.helm("upgrade", NAME, CHART, "--reset-then-reuse-values")
        release.roll()
        wait_for("secret paths", lambda: are_paths_secret(cluster))
        release.helm("upgrade", NAME, CHART, "--reuse-values", "--set=rules.maxRemovals=9")
        wait_until_secret(release)

    with judged_throughout(cluster):
        release.helm("rollback", NAME, "1")
        assert webhook_paths(cluster) == FIXED_PATHS
        release.binary = earlier_binary(EARLIER)
        release.roll()


@pytest.mark.slow
def test_an_upgrade_with_kubectl_that_applies_the_configuration_last_refuses_nothing(without_helm, cluster):
    release = without_helm
    cluster.kubectl("apply", "-f-", stdin=manifests(EARLIER_CHART))
    install_the_earlier_release(release)
    with every_write_passes_and_is_recorded(release):
        cluster.kubectl("apply", "--selector=app.kubernetes.io/component!=registration", "-f-", stdin=manifests(CHART))
        release.roll()
        cluster.kubectl("apply", "-f-", stdin=manifests(CHART))
        wait_until_secret(release)
    assert cluster.request("GET", CONFIGURATION).json["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"] == "1"
