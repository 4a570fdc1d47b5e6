"""The chart, installed by real Helm. There is no kubelet, so this plays its part: it runs the
binary with the Deployment's arguments, Secret volume and ServiceAccount."""

import base64
import json
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from harness.control_plane import ControlPlane
from harness.guard import Guard, Pod
from harness.maps import Json
from harness.paths import CHART, DEBUG_BINARY
from harness.processes import Argument, Completed, run, wait_for
from harness.service_proxy import ServiceProxy

NAME = "aws-auth-guard"
CONFIGURATION = f"/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{NAME}"
# The chart renders only with an image. Nothing pulls this one.
IMAGE = "example.test/aws-auth-guard"
WITH_IMAGE = f"--set=image.repository={IMAGE}"
# Endpoints change a moment after a pod is told to stop.
ENDPOINT_LAG_SECONDS = 0.3


def webhook_paths(cluster: ControlPlane) -> list[str]:
    """The path at which the API server calls each webhook."""
    webhooks = cluster.request("GET", CONFIGURATION).json["webhooks"]
    return [webhook["clientConfig"]["service"].get("path", "/") for webhook in webhooks]


class Release:
    def __init__(self, cluster: ControlPlane, namespace: str = NAME, binary: Path = DEBUG_BINARY) -> None:
        self.cluster, self.namespace, self.binary = cluster, namespace, binary
        self.folder = Path(tempfile.mkdtemp(prefix="release-", dir=cluster.folder))
        self.pods: list[Guard] = []
        self.all_pods: list[Pod] = []
        self.proxy: ServiceProxy | None = None

    def __enter__(self) -> "Release":
        return self

    def __exit__(self, *_: object) -> None:
        for pod in self.all_pods:
            pod.kill()
        self.pods = []
        self._close_proxy()

    def helm(self, *arguments: Argument) -> Completed:
        return run("helm", *arguments, "--namespace", self.namespace, env=self.cluster.env)

    def apply_chart(self, **values: Json) -> None:
        """Installs or upgrades. The drain is shortened, since endpoints here change at once."""
        image = {"repository": IMAGE, **values.get("image", {})}
        (self.folder / "values.json").write_text(json.dumps({"drainDelaySeconds": 2, **values, "image": image}))
        self.helm("upgrade", "--install", "--create-namespace", NAME, CHART, "--values", self.folder / "values.json")
        if values.get("webhook", {}).get("enabled", True):
            self.serve()

    def serve(self) -> None:
        """Starts to pass on what is sent to the Service."""
        if self.proxy is None:
            service = self._get("/api/v1", f"services/{NAME}")["spec"]
            self.proxy = ServiceProxy(service["clusterIP"], service["ports"][0]["port"])

    def install(self, **values: Json) -> "Release":
        self.apply_chart(**values)
        self.start_pods(self._deployment()["replicas"])
        return self

    def uninstall(self) -> None:
        self.helm("uninstall", NAME, "--ignore-not-found")
        self.__exit__()

    def start_pods(self, count: int = 2) -> None:
        for pod in [self.launch() for _ in range(count)]:
            pod.wait_for("the pod to be ready", pod.is_ready)
            self.pods.append(pod)
            self._route()

    def launch(self) -> Guard:
        spec = self._deployment()["template"]["spec"]
        [container] = spec["containers"]
        token = self.cluster.kubectl(
            "create", "token", spec["serviceAccountName"], "-n", self.namespace, "--duration=24h"
        ).stdout
        env = {"KUBECONFIG": str(self.cluster.kubeconfig_for("pod", token.strip()))}
        self.sync_volumes()
        arguments = [
            argument.replace("$$", "$").replace("=/tls/", f"={self.folder}/tls/") for argument in container["args"]
        ]
        pod = Guard([self.binary, *arguments], self.folder / f"pod-{len(self.all_pods)}.log", env)
        self.all_pods.append(pod)
        return pod

    def watcher(self, aws: Mapping[str, str]) -> tuple[list[Argument], dict[str, str]]:
        """The watcher's command and environment, with its own ServiceAccount."""
        spec = self._get("/apis/apps/v1", f"deployments/{NAME}-watch")["spec"]["template"]["spec"]
        token = self.cluster.kubectl("create", "token", spec["serviceAccountName"], "-n", self.namespace).stdout
        kubeconfig = self.cluster.kubeconfig_for("watcher", token.strip())
        return [self.binary, *spec["containers"][0]["args"]], {**aws, "KUBECONFIG": str(kubeconfig)}

    def start_watcher(self, aws: Mapping[str, str]) -> Pod:
        command, env = self.watcher(aws)
        self.all_pods.append(Pod(command, self.folder / f"pod-{len(self.all_pods)}.log", env))
        return self.all_pods[-1]

    def sync_volumes(self) -> None:
        """Swaps a symbolic link, as the kubelet does."""
        for volume in self._deployment()["template"]["spec"].get("volumes", []):
            content = Path(tempfile.mkdtemp(dir=self.folder))
            for name, data in self._get("/api/v1", f"secrets/{volume['secret']['secretName']}")["data"].items():
                (content / name).write_bytes(base64.b64decode(data))
            (self.folder / "next").symlink_to(content)
            (self.folder / "next").replace(self.folder / volume["name"])

    def stop_pod(self, pod: Guard, gracefully: bool = True) -> None:
        if gracefully:
            pod.process.terminate()
            time.sleep(ENDPOINT_LAG_SECONDS)
        else:
            pod.kill()
        self.pods.remove(pod)
        self._route()
        if pod.process.wait(60) != 0 and gracefully:
            raise RuntimeError(f"the pod did not stop cleanly:\n{pod.log.read_text()[-3000:]}")

    def kill_pods(self) -> None:
        for pod in list(self.pods):
            self.stop_pod(pod, gracefully=False)

    def roll(self) -> None:
        for pod in list(self.pods):
            self.start_pods(1)
            self.stop_pod(pod)

    def unregister(self) -> None:
        self.cluster.kubectl("delete", "validatingwebhookconfiguration", NAME)
        self.wait_for_status("not_registered")

    def command(self, *arguments: Argument, stdin: str = "", check: bool = True) -> Completed:
        return run(self.binary, *arguments, env=self.cluster.env, stdin=stdin, check=check)

    def report(self, *arguments: Argument) -> Json:
        result = self.command(*arguments, "--output", "json", check=False)
        if result.returncode not in (0, 1):
            raise RuntimeError(result.stderr)
        return json.loads(result.stdout)

    def wait_for_status(self, cause: str | None) -> None:
        wait_for(f"status to report {cause}", lambda: self.report("status")["cause"] == cause)

    def review_path(self) -> str:
        """Where the guard believes a review of aws-auth."""
        return webhook_paths(self.cluster)[0]

    def metric(self, name: str, **labels: str) -> float:
        return sum(pod.metric(name, **labels) for pod in self.pods)

    def _deployment(self) -> Json:
        return self._get("/apis/apps/v1", f"deployments/{NAME}")["spec"]

    def _get(self, group: str, path: str) -> Json:
        return self.cluster.request("GET", f"{group}/namespaces/{self.namespace}/{path}").json

    def _route(self) -> None:
        if self.proxy:
            self.proxy.endpoints = [pod.port for pod in self.pods]

    def _close_proxy(self) -> None:
        if self.proxy:
            self.proxy.close()
            self.proxy = None
