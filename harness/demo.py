"""Shows the guard refusing, approving, recording and repairing changes to access, on a throw-away control plane."""

import argparse
import contextlib
import json
import os
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path

from harness import maps, objects
from harness.aws.cloud import CLUSTER, Cloud, running_cloud
from harness.control_plane import ControlPlane
from harness.paths import CONDA, DEBUG_BINARY
from harness.processes import run, wait_for
from harness.release import Release


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def show(cluster: ControlPlane, command: str, expected_status: int = 0, env: dict[str, str] | None = None) -> str:
    result = run("bash", "-c", f"{command} 2>&1", env=env or cluster.env, cwd=cluster.folder, check=False)
    output = result.stdout.rstrip()
    print(f"$ {command}\n{output}", flush=True)
    if result.returncode != expected_status:
        sys.exit(f"The demo expected exit status {expected_status}, not {result.returncode}.")
    return output


def tour(cluster: ControlPlane, release: Release) -> None:
    for name, roles in {"aws-auth": maps.GOOD + maps.node("spot"), "without-spot": maps.GOOD}.items():
        (cluster.folder / f"{name}.json").write_text(json.dumps(maps.config_map(roles)))
    apply = "kubectl apply --server-side -f "
    cluster.shell(apply + "aws-auth.json")
    release.install().wait_for_status(None)
    show(cluster, "aws-auth-guard status")
    show(cluster, "aws-auth-guard show")

    heading("A write that drops a node role is refused")
    denial = show(cluster, apply + "without-spot.json", expected_status=1)

    heading("The metric that Prometheus alerts on, over both replicas")
    blocked = release.metric("blocked_changes_total", reason="node_access_lost")
    print(f'aws_auth_guard_blocked_changes_total{{reason="node_access_lost"}} {blocked:.0f}')

    heading("The printed command approves exactly that loss")
    show(cluster, denial.splitlines()[-1])
    show(cluster, apply + "without-spot.json")
    show(cluster, "aws-auth-guard allow --clear")

    heading("Someone removes the webhook and deletes the map. The history notices")
    show(cluster, "kubectl delete validatingwebhookconfiguration aws-auth-guard")
    release.wait_for_status("not_registered")
    show(cluster, "kubectl delete configmap aws-auth -n kube-system")
    wait_for("the wipe to be recorded", lambda: release.report("audit", "--verdict", "unguarded"))
    show(cluster, "aws-auth-guard audit")
    show(cluster, "aws-auth-guard history")

    heading("A Helm upgrade registers the guard again. Status still fails, since the loss is open")
    release.apply_chart()
    release.wait_for_status(None)
    show(cluster, "aws-auth-guard status", expected_status=1)

    heading("One command puts the map back")
    show(cluster, "aws-auth-guard restore --yes")
    show(cluster, "aws-auth-guard status")


def admin_binding(cluster: ControlPlane, release: Release) -> None:
    heading("An admin's only ClusterRoleBinding is protected as the map is")
    cluster.write_roles(maps.GOOD + maps.entry("sre", "sre", "sre"))
    cluster.kubectl("apply", "-f-", stdin=json.dumps(objects.binding("sre", "sre")))
    wait_for("each replica to see the new admin", lambda: all(pod.metric("admins") == 2 for pod in release.pods))
    show(cluster, "kubectl delete clusterrolebinding sre", expected_status=1)

    heading("Once that admin is approved by name, the binding and the entry may go")
    show(cluster, f"aws-auth-guard allow {maps.ROLE}sre")
    show(cluster, "kubectl delete clusterrolebinding sre")
    cluster.write_roles(maps.GOOD)
    show(cluster, "aws-auth-guard allow --clear")


def refused_grant(cluster: ControlPlane, release: Release) -> None:
    heading("One file in Git says who may be an admin. The chart takes it as values")
    settings = {"rules": {"allowedAdmins": [maps.ROLE + "ops"]}}
    (cluster.folder / "aws-auth-guard.yaml").write_text(f"rules:\n  allowedAdmins:\n    - {maps.ROLE}ops\n")
    show(cluster, "cat aws-auth-guard.yaml")
    release.apply_chart(**settings)
    release.roll()

    heading("The gate and the webhook both refuse anyone else")
    with_intern = maps.config_map(maps.GOOD + maps.admin("intern"))
    (cluster.folder / "with-intern.json").write_text(json.dumps(with_intern))
    show(cluster, "aws-auth-guard check with-intern.json", expected_status=1)
    show(cluster, "kubectl replace -f with-intern.json", expected_status=1)
    show(cluster, "kubectl create clusterrolebinding all --clusterrole=cluster-admin --group=system:authenticated", 1)


def lockout(cloud: Cloud) -> None:
    cluster = cloud.cluster
    cloud.eks.node_group("workers", cloud.account.role("nodes"))
    cloud.eks.update_seconds = 3
    ops = cloud.account.assume(cloud.account.role("ops", "/team/"))
    as_ops = {**cloud.env(ops), "KUBECONFIG": str(cloud.kubeconfig())}

    heading("From here on, a mock of AWS decides who gets in. The only admin breaks the glass, and slips")
    slip = maps.config_map(maps.node("nodes") + maps.admin("opps"), {maps.BREAK_GLASS: "in a hurry"})
    (cluster.folder / "slip.json").write_text(json.dumps(slip))
    show(cluster, "kubectl replace -f slip.json", env=as_ops)
    # A token that was signed in the same second is still in the API server's cache.
    time.sleep(1)
    show(cluster, "kubectl get configmap aws-auth -n kube-system", expected_status=1, env=as_ops)

    heading("With nothing but AWS credentials, one command gets back in and says what to put back")
    rescued = show(cluster, f"aws-auth-guard rescue --cluster {CLUSTER} --yes", env=as_ops).splitlines()
    [restore] = [line.partition("a slip: ")[2] for line in rescued if "a slip: " in line]
    show(cluster, f"{restore} --yes", env=as_ops)
    show(cluster, rescued[-1], env=as_ops)
    show(cluster, "kubectl get configmap aws-auth -n kube-system", env=as_ops)
    show(cluster, "aws-auth-guard doctor", expected_status=1, env=as_ops)


def lost_entry(cloud: Cloud) -> None:
    cluster, nodes = cloud.cluster, maps.ROLE + "nodes"
    as_ops = {**cloud.env(cloud.account.assume(maps.ROLE + "team/ops")), "KUBECONFIG": str(cloud.kubeconfig())}
    cluster.write_roles(maps.admin("ops"), {maps.BREAK_GLASS: "the nodes have their access entry"})

    heading("No webhook sees access entries. The watcher keeps their history, and finds one that is deleted")
    run("aws-auth-guard", "watch", "--once", env=as_ops)
    show(cluster, f"aws eks delete-access-entry --cluster-name {CLUSTER} --principal-arn {nodes}", env=as_ops)
    show(cluster, "aws-auth-guard watch --once", expected_status=1, env=as_ops)
    show(cluster, "aws-auth-guard restore --aws --yes", env=as_ops)
    show(cluster, "aws-auth-guard watch --once", env=as_ops)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--keep", action="store_true", help="stay up for your own kubectl until Ctrl-C")
    keep = parser.parse_args().keep
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    os.environ["PATH"] = f"{DEBUG_BINARY.parent}:{os.environ['PATH']}"
    heading("Starting etcd and kube-apiserver, and installing the chart with Helm")
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="aws-auth-guard-") as folder,
        running_cloud(Path(folder)) as cloud,
        Release(cloud.cluster) as release,
    ):
        cluster = cloud.cluster
        tour(cluster, release)
        admin_binding(cluster, release)
        refused_grant(cluster, release)
        lockout(cloud)
        lost_entry(cloud)
        if keep:
            heading("Still up. In another terminal (Ctrl-C here ends it all):")
            tools = shlex.quote(f"{DEBUG_BINARY.parent}:{CONDA / 'bin'}")
            print(f'export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))} PATH={tools}:"$PATH"')
            print("kubectl edit configmap aws-auth -n kube-system", flush=True)
            while True:
                signal.pause()


if __name__ == "__main__":
    main()
