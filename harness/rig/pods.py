"""The guard as a real Deployment on the rig."""

import json
from pathlib import Path

from harness import maps
from harness.maps import Json
from harness.processes import Argument, Completed, run, wait_for
from harness.release import NAME
from harness.rig.cluster import PATIENCE_SECONDS, Rig, is_ready


class Deployed:
    def __init__(self, rig: Rig, cli: Path) -> None:
        self.rig, self.cluster, self.cli = rig, rig.cluster, cli

    def helm(self, *arguments: Argument) -> Completed:
        return run("helm", *arguments, "--namespace", NAME, env=self.cluster.env, seconds=PATIENCE_SECONDS)

    def upgrade(self, chart: Path, *flags: Argument) -> None:
        self.helm("upgrade", "--install", NAME, chart, *flags)
        self.wait_for_rollout()

    def report(self, *arguments: Argument) -> Json:
        result = run(self.cli, *arguments, "--output=json", env=self.cluster.env, cwd=self.cli.parent, check=False)
        return json.loads(result.stdout or "null")

    def pods(self) -> list[Json]:
        return list(self.cluster.request("GET", f"/api/v1/namespaces/{NAME}/pods").json["items"])

    def nodes(self) -> list[str]:
        return sorted(pod["spec"]["nodeName"] for pod in self.pods())

    def wait_for_rollout(self) -> None:
        """Until only the wanted pods are left, and all are ready."""

        def is_done() -> bool:
            deployment = self.cluster.request("GET", f"/apis/apps/v1/namespaces/{NAME}/deployments/{NAME}").json
            status, wanted, pods = deployment["status"], deployment["spec"]["replicas"], self.pods()
            is_current = status.get("observedGeneration") == deployment["metadata"]["generation"]
            staying = [pod for pod in pods if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]]
            return is_current and status.get("updatedReplicas") == len(staying) == len(pods) == wanted

        try:
            wait_for("the rollout", is_done, PATIENCE_SECONDS)
        except TimeoutError as error:
            raise TimeoutError(self.cluster.kubectl("describe", "pods", "-n", NAME).stdout) from error

    def denial(self) -> str:
        """Of a harmful write, which is sent again for as long as the guard cannot be reached."""

        def message() -> str | None:
            reply = self.cluster.write_roles(maps.NO_NODES)
            if reply.status == 200:
                raise RuntimeError("a harmful write was stored")
            return reply.json["message"] if reply.status == 403 else None

        return wait_for("a denial", message, PATIENCE_SECONDS)

    def wait_until_protected(self) -> None:
        wait_for("status to pass", lambda: (self.report("status") or {}).get("protected"), PATIENCE_SECONDS)

    def remove(self) -> None:
        """However it was installed. Only the namespace is left, and empty."""
        self.helm("uninstall", NAME, "--ignore-not-found")
        kinds = "validatingwebhookconfigurations,clusterroles,clusterrolebindings,crds,roles,rolebindings"
        selector = f"--selector=app.kubernetes.io/name={NAME}"
        self.cluster.kubectl("delete", kinds, "--all-namespaces", selector)
        kinds = "deployments,services,serviceaccounts,poddisruptionbudgets,configmaps"
        self.cluster.kubectl("delete", kinds, "-n", NAME, selector)
        self.cluster.kubectl("delete", "secrets", "-n", NAME, "--all")
        wait_for("the pods to go", lambda: not self.pods(), PATIENCE_SECONDS)
