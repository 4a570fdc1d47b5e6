"""`restore` over a full history of full maps, with the loss at its start."""

import resource
from pathlib import Path

from benches.measure import entries, header, row
from harness import maps
from harness.control_plane import AWS_AUTH, ControlPlane
from harness.paths import RELEASE_BINARY
from harness.processes import wait_for
from harness.release import NAME, Release

VERSIONS = 100
PATH = f"/apis/aws-auth-guard.io/v1/namespaces/{NAME}/awsauthversions"


def cpu_of_restore(release: Release) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    report = release.report("restore", "--dry-run")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert (report["version"], len(report["changes"])) == (1, 2), report
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run(folder: Path) -> None:
    full = "".join(entries(7700, "restore"))[:1_040_000].rsplit("- rolearn", 1)[0]
    with ControlPlane(folder) as cluster, Release(cluster, binary=RELEASE_BINARY) as release:
        first = maps.config_map(full + maps.node("lost") + maps.viewer("lost-too"))
        assert cluster.request("POST", AWS_AUTH.rsplit("/", 1)[0], first).status == 201
        release.install(replicaCount=1, mode="warn").wait_for_status("warn_mode")
        for number in range(1, VERSIONS + 1):
            wait_for("the version", lambda: cluster.request("GET", f"{PATH}/v{number:06}").status == 200)  # noqa: B023
            if number < VERSIONS:
                assert cluster.write_roles(full + maps.viewer(f"new-{number}")).status == 200
        wait_for("the open loss", lambda: release.metric("open_losses") == 1)
        header("History", "CPU seconds")
        row("As the guard keeps it", cpu_of_restore(release))
        release.kill_pods()
        assert cluster.request("DELETE", PATH.replace("versions", "states/access")).status == 200
        row("From the versions alone, with the guard down", cpu_of_restore(release))
