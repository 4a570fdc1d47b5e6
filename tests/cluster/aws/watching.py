"""A watcher with the chart's own RBAC and doctor's IAM policy, on a cluster in API mode."""

import copy
import json

from harness.processes import run
from harness.release import NAME

from .test_doctor import least_policy

STATES = f"/apis/aws-auth-guard.io/v1/namespaces/{NAME}/awsauthstates"
WATCH = {"enabled": True, "cluster": "prod", "region": "eu-west-1", "interval": "1s"}


class Watched:
    """A cluster in API mode with no map and no webhook. ops and sre are admins."""

    def __init__(self, cloud, release, **values):
        self.cloud, self.release, self.eks = cloud, release, cloud.eks
        self.sre = cloud.account.role("sre", "/team/")
        cloud.eks.switch("API")
        for arn in cloud.ops.iam_arn, self.sre:
            cloud.eks.associate(cloud.eks.create_entry(arn).principal, cloud.eks.admin_policy)
        cloud.cluster.kubectl("delete", "configmap", "aws-auth", "-n", "kube-system")
        release.apply_chart(webhook={"enabled": False}, watch=WATCH, **values)
        self.aws = cloud.env(cloud.account.assume(cloud.account.role("watcher")))
        self.command, self.env = release.watcher(self.aws)

    def once(self, status):
        self.cloud.conditions.policy = least_policy("doctor")
        result = run(*self.command, "--once", "--output=json", env=self.env, check=False)
        self.cloud.conditions.policy = None
        assert result.returncode == status, result
        losses = result.stdout and json.loads(result.stdout)["openLosses"]
        return losses and sorted(loss["arn"] for loss in losses)

    def restore(self, *flags, status=0):
        self.cloud.conditions.policy = least_policy("doctor") + least_policy("restore --aws")
        report = self.cloud.report(self.cloud.ops, "restore", "--aws", *flags, status=status)
        self.cloud.conditions.policy = None
        return report

    def ledger(self):
        return self.cloud.cluster.request("GET", f"{STATES}/access").json["spec"]

    def entries(self):
        return entries_of(self.eks)


def entries_of(eks):
    entries = copy.deepcopy(eks.entries).items()
    return {arn: (entry.type, entry.groups, entry.username, entry.policies) for arn, entry in entries}
