"""`watch` on a cluster with 1,000 access entries, in which nothing changes."""

from pathlib import Path

from benches.measure import cpu_seconds, header, memory_mib, row
from harness import maps
from harness.aws.cloud import CLUSTER, running_cloud
from harness.control_plane import AWS_AUTH
from harness.paths import RELEASE_BINARY
from harness.release import NAME, Release

ENTRIES, PASSES = 1000, 100


def run(folder: Path) -> None:
    with running_cloud(folder) as cloud, Release(cloud.cluster, binary=RELEASE_BINARY) as release:
        cluster, eks = cloud.cluster, cloud.eks

        def history() -> list[str]:
            kinds = ("awsauthversions", "awsauthchanges", "awsauthrecords", "awsauthstates")
            lists = (cluster.request("GET", f"/apis/aws-auth-guard.io/v1/namespaces/{NAME}/{kind}") for kind in kinds)
            stored = [item["metadata"] for own in lists for item in own.json["items"]]
            # That one holds the time of the last pass.
            return [own["resourceVersion"] for own in stored if own["name"] != "watch"]

        eks.switch("API_AND_CONFIG_MAP")
        assert cluster.request("POST", AWS_AUTH.rsplit("/", 1)[0], maps.config_map("")).status == 201
        for number in range(ENTRIES):
            eks.associate(eks.create_entry(cloud.account.role(f"team-{number}", "/teams/")).principal, eks.admin_policy)
        watch = {"enabled": True, "cluster": CLUSTER, "region": cloud.account.region, "interval": "1s"}
        release.apply_chart(webhook={"enabled": False}, watch=watch)
        pod = release.start_watcher(cloud.env(cloud.account.assume(cloud.account.role("watcher"))))
        pod.wait_for("the first pass", lambda: pod.logged("pass"), 300)
        first, calls = history(), len(cloud.conditions.calls)
        pod.wait_for("every pass", lambda: len(pod.logged("pass")) >= PASSES, 3600)
        assert first and all(line["stored"] for line in pod.logged("pass"))
        header("Entries", "Passes", "Calls a pass", "CPU a pass, s", "Objects written after the first", "Peak MiB")
        row(ENTRIES, PASSES, calls, cpu_seconds(pod) / PASSES, len(set(history()) - set(first)), memory_mib(pod))
