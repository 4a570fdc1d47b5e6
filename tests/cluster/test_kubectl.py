import json

import pytest
from support import NODES, OPS, printed_command, refused

from harness import maps
from harness.control_plane import AWS_AUTH
from harness.processes import wait_for

HARMFUL = json.dumps(maps.config_map(maps.NO_NODES))
IN_KUBE_SYSTEM = ["-n", "kube-system"]


def test_every_verb_is_refused(guard, cluster):
    for verb in (
        ["apply", "-f-"],
        ["apply", "--server-side", "--force-conflicts", "-f-"],
        ["replace", "-f-"],
        ["replace", "--force", "-f-"],
        ["patch", "cm", "aws-auth", *IN_KUBE_SYSTEM, "--type=merge", "-p", HARMFUL],
        ["patch", "cm", "aws-auth", *IN_KUBE_SYSTEM, "--type=json", "-p", '[{"op":"remove","path":"/data"}]'],
        ["delete", "cm", "aws-auth", *IN_KUBE_SYSTEM],
        ["delete", "--raw", "/api/v1/namespaces/kube-system/configmaps?fieldSelector=metadata.name=aws-auth"],
    ):
        with refused(guard):
            result = cluster.kubectl(*verb, stdin=HARMFUL, check=False)
        assert result.returncode == 1 and f"{NODES} loses node access" in result.stderr, (verb, result.stderr)


def test_a_dry_run_gets_the_same_answer_and_leaves_no_trace(guard, cluster):
    result = cluster.kubectl("apply", "--dry-run=server", "-f-", stdin=HARMFUL, check=False)
    assert NODES in result.stderr
    assert guard.metric("reviews_total", verdict="denied", dry_run="true") == 1, "status probes must not count"
    assert guard.metric("blocked_changes_total") == 0
    for pod in list(guard.pods):
        guard.stop_pod(pod)
    assert guard.report("audit") == []
    assert cluster.kubectl("get", "events", *IN_KUBE_SYSTEM, "-oname").stdout == ""


def test_the_printed_command_survives_a_real_shell_and_fails_on_another_version(guard, cluster):
    arn = "arn:aws:iam::111122223333:user/it's/$(touch${IFS}owned)/`touch${IFS}owned`/\"\\;*/pat"
    awkward = json.dumps([{"rolearn": arn, "username": "\x1b[2J\n", "groups": ["system:masters"]}])
    assert cluster.write_roles(f"- {awkward[1:-1]}\n" + maps.GOOD).status == 200
    command = printed_command(cluster.write_roles(maps.GOOD).json["message"])
    cluster.shell(command)
    assert cluster.stored()["metadata"]["annotations"][maps.ALLOW_REMOVAL] == arn
    assert not (cluster.folder / "owned").exists()
    assert cluster.write_roles(maps.NO_NODES).status == 403, "it approves only that loss"
    result = cluster.kubectl("apply", "-f-", stdin=json.dumps(maps.config_map(maps.GOOD, {"a": "b"})))
    assert "Warning: aws-auth-guard: approved by allow-removal" in result.stderr
    assert "Conflict" in cluster.shell(command.replace("pat'", "sam'"), check=False).stderr


def test_the_creator_is_known_by_its_identity(guard, cluster):
    with refused(guard, "creator_demoted"):
        reply = cluster.write_roles(
            maps.GOOD + maps.viewer("creator"), user="kubernetes-admin", iam_arn=maps.ROLE + "creator"
        )
    assert "cluster's creator" in reply.text


def test_a_verdict_reaches_the_api_servers_audit_log(guard, cluster):
    cluster.write_roles(maps.node("nodes"), query="?fieldManager=audited")

    def annotations():
        return [
            json.loads(line).get("annotations")
            for line in cluster.audit_log.read_text().splitlines()
            if "audited" in line
        ][1:]

    found = {
        key.split("/")[1]: value
        for key, value in wait_for("the audit log", annotations)[0].items()
        if "aws-auth-guard.io/" in key
    }
    assert found == {"verdict": "denied", "reasons": "admin_access_lost", "principals": OPS, "field-manager": "audited"}


@pytest.mark.alone
def test_a_full_map_stays_within_kubernetes_limits(guard, cluster):
    # This is about sizes. The debug build needs seconds for a map that a release reads in milliseconds.
    patient = json.dumps([{"op": "add", "path": f"/webhooks/{lane}/timeoutSeconds", "value": 30} for lane in (0, 1)])
    cluster.kubectl("patch", "validatingwebhookconfiguration", "aws-auth-guard", "--type=json", "-p", patient)
    guard.wait_for_status(None)
    full = "".join(maps.node(f"n{n}") for n in range(6800))
    assert 1_000_000 < len(full) < 1 << 20
    assert cluster.request("PUT", AWS_AUTH, maps.config_map(maps.GOOD + full)).status == 200
    denial = cluster.write_roles("[]")
    assert denial.status == 403 and len(denial.text) < 10_000
    cluster.shell(printed_command(denial.json["message"]))
    result = cluster.kubectl("patch", "cm", "aws-auth", *IN_KUBE_SYSTEM, "-p", '{"data":{"mapRoles":"[]"}}')
    assert result.stderr.rstrip().endswith(" more"), "the count survives the API server's limit on warnings"
    wait_for("both records", lambda: len(guard.report("audit")) == 2)
    wait_for("every version", lambda: len(guard.report("history")) == 3)
    assert guard.metric("audit_dropped_total") == 0
    guard.command("restore", "2", "--yes")
    assert cluster.stored()["data"]["mapRoles"] == maps.GOOD + full
