"""The chart's read-only role."""

import json

from support import flushed, settled_history

from harness import maps
from harness.processes import run
from harness.release import NAME


def test_four_commands_work_with_it_and_nothing_more(release, cluster):
    values = {"replicaCount": 1, "auditor": {"enabled": True, "groups": ["system:serviceaccounts:default"]}}
    release.install(**values).wait_for_status(None)
    cluster.request("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "auditor"}})
    token = cluster.kubectl("create", "token", "auditor").stdout.strip()
    env = {**cluster.env, "KUBECONFIG": str(cluster.kubeconfig_for("auditor", token))}
    assert cluster.write_roles(maps.NO_NODES).status == 403
    assert cluster.write_roles(maps.GOOD + maps.admin("new")).status == 200
    settled_history(release, 2)
    flushed(release)

    def as_auditor(*arguments):
        return run(release.binary, *arguments, "--output=json", env=env, check=False)

    [record] = release.report("audit")
    for command in (
        ["audit", "--all"],
        ["audit", record["name"]],
        ["history"],
        ["history", "1"],
        ["show"],
        ["show", "--at=1"],
    ):
        result = as_auditor(*command)
        assert result.returncode == 0 and "forbidden" not in result.stderr, result
        assert json.loads(result.stdout) == release.report(*command)

    def status():
        result = as_auditor("status")
        report = json.loads(result.stdout)
        assert (result.returncode, report["protected"], report["openLosses"], result.stderr) == (1, False, [], "")
        return report["cause"]

    assert status() == "read_only", "only a dry run proves that the guard is reached"
    release.apply_chart(**values, mode="warn")
    assert status() == "warn_mode"
    none_ready = {"status": {"observedGeneration": 2}}
    cluster.request("PATCH", f"/apis/apps/v1/namespaces/{NAME}/deployments/{NAME}/status", none_ready)
    assert status() == "unreachable"
    release.unregister()
    assert status() == "not_registered"

    role = cluster.request("GET", f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{NAME}-auditor").json
    assert {verb for rule in role["rules"] for verb in rule["verbs"]} == {"get", "list"}
    stored = cluster.stored()
    for command in (
        ["allow", maps.ROLE + "ops"],
        ["add", maps.ROLE + "me", "--as=admin", "--yes"],
        ["restore", "1", "--yes", "--allow-loss"],
    ):
        assert as_auditor(*command).returncode == 2
    assert cluster.stored() == stored
    for denied in ["secrets", "-n", NAME], ["configmaps", "-n", "kube-system"], ["deployments", "-A"]:
        assert "forbidden" in run("kubectl", "get", *denied, env=env, check=False).stderr
