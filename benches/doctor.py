"""`doctor` on a cluster with 1,000 access entries, where every call to AWS takes 50 ms."""

import time
from pathlib import Path

from benches.measure import header, row
from harness.aws.cloud import running_cloud
from harness.paths import RELEASE_BINARY

ENTRIES = 1000


def run(folder: Path) -> None:
    with running_cloud(folder) as cloud:
        cloud.binary, eks = RELEASE_BINARY, cloud.eks
        eks.switch("API")
        roles = [cloud.account.role(f"team-{number}", "/teams/") for number in range(ENTRIES)]
        for role in roles:
            eks.associate(eks.create_entry(role).principal, eks.admin_policy)
        caller = cloud.account.assume(roles[0])
        cloud.conditions.seconds_a_call = 0.05
        started = time.perf_counter()
        report = cloud.report(caller, "doctor")
        seconds = time.perf_counter() - started
        assert [way["works"] for way in report["principals"]] == [True] * ENTRIES
        header("Entries", "Calls", "At once", "Seconds")
        row(ENTRIES, len(cloud.conditions.calls), cloud.conditions.most_at_once, seconds)
