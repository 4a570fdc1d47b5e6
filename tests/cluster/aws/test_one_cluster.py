"""No command carries access from one cluster to another: not after a wrong name, a copied backup or --context."""

import json

import pytest
from support import settled_history

from harness import maps
from harness.aws.eks import Refusal
from harness.processes import run, wait_for
from harness.release import NAME

from .test_rescue import writes
from .watching import STATES, WATCH, Watched, entries_of


@pytest.fixture
def staging(cloud):
    """Its admin is nobody in prod, and prod's node role has an entry here too."""
    staging = cloud.add_neighbour("staging")
    staging.admin = cloud.account.role("staging-admin")
    for arn in staging.admin, cloud.account.role("staging-lead"):
        staging.associate(staging.create_entry(arn).principal, staging.admin_policy)
    staging.create_entry(cloud.nodes, "EC2_LINUX")
    return staging


def stored(cloud):
    kinds = ("awsauthstates", "awsauthversions", "awsauthrecords", "awsauthchanges")
    return [cloud.cluster.request("GET", STATES.replace("awsauthstates", kind)).json["items"] for kind in kinds]


def redirected(kubeconfig, to, **cluster):
    """The same login, to the same API server, under other settings."""
    with open(kubeconfig) as file:
        config = json.load(file)
    config["clusters"][0]["cluster"] = cluster
    to.write_text(json.dumps(config))
    return str(to)


def by_service_address(cloud):
    """As in a pod: the address is not the one that EKS gives, and the CA is."""
    trust = {"certificate-authority": str(cloud.cluster.ca), "tls-server-name": "kubernetes.default.svc"}
    return {"server": f"https://localhost:{cloud.cluster.port}", **trust}


def by_proxy(cloud):
    """Neither the address nor the CA shows which cluster this is."""
    return {"server": f"https://localhost:{cloud.cluster.port}", "insecure-skip-tls-verify": True}


def fill_history_from(staging, cloud, command, env):
    """Earlier releases took the name on trust. To get the same, staging passes for prod during one pass."""
    honest = cloud.endpoint.neighbours["staging"]
    cloud.endpoint.neighbours["staging"] = staging, cloud.endpoint.where
    result = run(*command, "--once", "--cluster=staging", env=env, check=False)
    cloud.endpoint.neighbours["staging"] = honest
    assert cloud.cluster.request("GET", f"{STATES}/watch").json["spec"]["cluster"] == staging.arn, result


@pytest.mark.parametrize("route", [by_service_address, by_proxy])
def test_watch_stores_only_into_the_cluster_that_it_reads(cloud, release, staging, route, tmp_path):
    watched = Watched(cloud, release)
    watched.env["KUBECONFIG"] = redirected(watched.env["KUBECONFIG"], tmp_path / "kubeconfig", **route(cloud))
    for name, why in ("staging", "another OIDC issuer"), ("prdo", "no EKS cluster prdo"):
        for form in ["--once"], ["--once", "--context=local"], ["--metrics-listen=127.0.0.1:0"]:
            result = run(*watched.command, f"--cluster={name}", *form, env=watched.env, check=False)
            assert result.returncode == 2 and why in result.stderr, result
    assert stored(cloud) == [[], [], [], []]
    status = release.report("status")
    assert (status["healthy"], status["watch"]) == (False, {"lastRead": None, "stale": True})
    assert watched.once(0) == [] and release.report("status")["healthy"]


def test_without_an_issuer_the_ca_is_proof_and_the_users_word_is_not(cloud, release, monkeypatch, tmp_path):
    watched = Watched(cloud, release)
    monkeypatch.delitem(cloud.endpoint.where, "identity")
    direct = watched.env["KUBECONFIG"]
    watched.env["KUBECONFIG"] = redirected(direct, tmp_path / "proxy", **by_proxy(cloud))
    result = run(*watched.command, "--once", "--context=local", env=watched.env, check=False)
    assert result.returncode == 2 and "cannot prove" in result.stderr and stored(cloud) == [[], [], [], []]

    env = {"KUBECONFIG": redirected(cloud.cluster.kubeconfig, tmp_path / "admin", **by_proxy(cloud))}
    assert cloud.command(cloud.ops, "doctor", "--cluster=prod", "--context=local", **env).returncode == 0
    result = cloud.command(cloud.ops, "restore", "--aws", "--cluster=prod", "--context=local", **env)
    assert result.returncode == 2 and "cannot prove" in result.stderr

    watched.env["KUBECONFIG"] = redirected(direct, tmp_path / "pod", **by_service_address(cloud))
    assert watched.once(0) == []


def test_an_outage_of_aws_does_not_end_the_watcher(watched, cloud, release):
    def outage(action):
        raise Refusal(503, "ServiceUnavailableException", "try later")

    cloud.conditions.hook = outage
    pod = release.start_watcher({**watched.aws, "AWS_MAX_ATTEMPTS": "1"})
    pod.wait_for("two failed passes", lambda: len(pod.logged("the pass failed, and nothing was stored")) >= 2)
    cloud.conditions.hook = bool
    pod.wait_for("a whole pass", lambda: pod.metric("watch_admins") == 2)


def test_no_command_joins_a_context_with_another_eks_cluster(watched, cloud, staging, tmp_path):
    del cloud.eks.entries[watched.sre]
    assert watched.once(1) == [watched.sre]
    before = entries_of(staging)
    (tmp_path / "new.json").write_text(json.dumps(maps.config_map(maps.GOOD)))
    for command in (
        ["restore", "--aws", "--all", "--yes"],
        ["restore", "--aws", "--arn", watched.sre, "--yes"],
        ["add", watched.sre, "--as=admin", "--aws", "--yes"],
        ["check", tmp_path / "new.json", "--aws"],
        ["show", "--aws"],
        ["status", "--aws"],
        ["doctor"],
        ["migrate"],
    ):
        result = cloud.command(cloud.ops, *command, "--cluster=staging", "--context=local", **cloud.cluster.env)
        assert result.returncode == 2 and "is not the EKS cluster" in result.stderr, result
    assert entries_of(staging) == before and not writes(cloud)


def test_another_clusters_history_restores_no_entry(cloud, release, staging):
    """A wrong name and a copied backup both leave staging's entries in prod's history."""
    watched = Watched(cloud, release)
    fill_history_from(staging, cloud, watched.command, watched.env)
    del staging.entries[staging.admin]
    fill_history_from(staging, cloud, watched.command, watched.env)
    before = watched.entries()

    def restore(*flags):
        result = cloud.command(cloud.ops, "restore", "--aws", "--cluster=prod", "--yes", *flags)
        assert result.returncode == 2, result
        return result.stderr

    for flags in [], ["--all"], ["--arn", staging.admin]:
        assert f"another cluster, {staging.arn}" in restore(*flags)
    rescue = cloud.report(cloud.ops, "rescue", "--all", "--yes")
    assert rescue["repairs"] == [] and f"another cluster, {staging.arn}" in rescue["notes"][0]
    assert cloud.report(cloud.ops, "doctor", "--strict", status=1)["openLosses"] is None

    cloud.cluster.kubectl("delete", "awsauthstate", "watch", "-n", NAME)
    assert "does not say which cluster" in restore("--all")
    assert watched.entries() == before and not writes(cloud)


def test_a_backup_from_an_earlier_cluster_of_the_same_name_restores_no_entry(watched, cloud):
    del cloud.eks.entries[watched.sre]
    assert watched.once(1) == [watched.sre]
    assert cloud.cluster.request("PATCH", f"{STATES}/watch", {"spec": {"clusterUid": "an-earlier-one"}}).status == 200
    result = cloud.command(cloud.ops, "restore", "--aws", "--cluster=prod", "--arn", watched.sre, "--yes")
    assert result.returncode == 2 and "another cluster" in result.stderr and not writes(cloud), result


def test_correcting_the_name_drops_the_wrong_clusters_entries(cloud, release, staging):
    cloud.eks.makes_node_entries = False
    cloud.eks.switch("API_AND_CONFIG_MAP")
    release.install(mode="warn", watch=WATCH).wait_for_status("warn_mode")
    wait_for("the first version", lambda: release.report("history"))
    command, env = release.watcher(cloud.env(cloud.account.assume(cloud.account.role("watcher"))))
    fill_history_from(staging, cloud, command, env)

    def open_after_a_pass(status):
        result = run(*command, "--once", "--output=json", env=env, check=False)
        assert result.returncode == status, result
        losses = json.loads(result.stdout)["openLosses"]
        assert losses == release.report("status")["openLosses"]
        return [loss["arn"] for loss in losses]

    assert open_after_a_pass(0) == [], "staging's admins were never here, so they are not lost"
    assert release.report("status")["mode"] == "API_AND_CONFIG_MAP"
    cloud.command(cloud.ops, "restore", "--aws", "--cluster=prod", "--arn", staging.admin, "--yes")
    assert not writes(cloud)

    cloud.write(maps.NO_NODES)
    assert open_after_a_pass(1) == [maps.ROLE + "nodes"], "its entry in staging lets no node into prod"


def test_correcting_the_name_finds_a_loss_that_the_wrong_clusters_entries_hid(cloud, release, staging):
    cloud.eks.makes_node_entries = False
    cloud.eks.switch("API_AND_CONFIG_MAP")
    release.install(mode="warn", watch=WATCH).wait_for_status("warn_mode")
    wait_for("the first version", lambda: release.report("history"))
    command, env = release.watcher(cloud.env(cloud.account.assume(cloud.account.role("watcher"))))
    fill_history_from(staging, cloud, command, env)
    cloud.write(maps.NO_NODES)
    settled_history(release, 2)

    result = run(*command, "--once", "--output=json", env=env, check=False)
    assert [loss["arn"] for loss in json.loads(result.stdout)["openLosses"]] == [maps.ROLE + "nodes"], result
    release.command("restore", "--yes")
    assert "system:nodes" in cloud.whoami(cloud.account.assume(cloud.nodes))["groups"]
