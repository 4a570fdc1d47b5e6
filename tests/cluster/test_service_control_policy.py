"""examples/service-control-policy.json in an offline IAM policy simulator. It has not run on AWS."""

import json

from harness import install
from harness.paths import ROOT
from harness.processes import run

ACCOUNT = "111122223333"
ENTRY = f"arn:aws:eks:eu-west-1:{ACCOUNT}:access-entry/prod/role/{ACCOUNT}/ops/0ac8a0e1-4a3b-4a52-9b1c-5d2f0c7e9a11"
TAG = "aws-auth-guard.io/protected"
EVERYTHING = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
ALLOWED, DENIED = "Allowed", "ExplicitlyDenied"

# An action, its own condition keys, and its result on a tagged entry for an ordinary administrator.
CALLS = [
    ("DeleteAccessEntry", {}, DENIED),
    ("UpdateAccessEntry", {}, DENIED),
    ("DisassociateAccessPolicy", {"eks:accessScope": "cluster"}, DENIED),
    # Associating a policy again replaces its scope.
    ("AssociateAccessPolicy", {"eks:accessScope": "namespace"}, DENIED),
    ("UntagResource", {"aws:TagKeys": ["team", TAG]}, DENIED),
    ("UntagResource", {"aws:TagKeys": [TAG.upper()]}, DENIED),
    # Terraform does this to a new entry, and rescue to one that has lost its policy.
    ("AssociateAccessPolicy", {"eks:accessScope": "cluster"}, ALLOWED),
    ("UntagResource", {"aws:TagKeys": ["team"]}, ALLOWED),
    ("TagResource", {"aws:TagKeys": [TAG], f"aws:RequestTag/{TAG}": "false"}, ALLOWED),
    ("DescribeAccessEntry", {}, ALLOWED),
]


def simulate(role, tag_value, calls):
    """The role's own policy allows everything, so only the service control policy can refuse."""
    principal = f"arn:aws:iam::{ACCOUNT}:role/{role}"
    policy = json.loads((ROOT / "examples/service-control-policy.json").read_text())
    attached = [{"name": "FullAWSAccess", "policy": EVERYTHING}, {"name": "example", "policy": policy}]
    tags = {} if tag_value is None else {f"aws:ResourceTag/{TAG}": tag_value}
    simulations = [
        {
            "identityPolicies": [{"name": "AdministratorAccess", "policy": EVERYTHING}],
            "serviceControlPolicies": [{"orgIdentifier": "ou-1", "policies": attached}],
            "resourceControlPolicies": [],
            "request": {
                "principal": principal,
                "action": f"eks:{action}",
                "resource": {"resource": ENTRY, "accountId": ACCOUNT},
                "contextVariables": {"aws:PrincipalArn": principal, **tags, **keys},
            },
        }
        for action, keys, _ in calls
    ]
    env = {"NODE_PATH": str(install.from_npm("iam"))}
    script = ROOT / "harness/iam/simulate.js"
    results = json.loads(run(install.NODE / "bin/node", script, stdin=json.dumps(simulations), env=env).stdout)
    # The simulator drops a condition key that AWS does not send with that action.
    assert [result["result"]["ignoredContextKeys"] for result in results] == [[]] * len(calls)
    return [result["overallResult"] for result in results]


def test_a_tagged_entry_cannot_be_deleted_weakened_or_untagged_whatever_the_tags_value():
    for tag_value in ("true", "false"):
        assert simulate("ci", tag_value, CALLS) == [result for *_, result in CALLS]


def test_only_the_named_role_is_exempt():
    assert simulate("eks-access-admin", "true", CALLS) == [ALLOWED] * len(CALLS)
    assert simulate("eks-access-admin-2", "true", CALLS[:1]) == [DENIED]


def test_an_entry_without_the_tag_is_left_alone():
    assert simulate("ci", None, CALLS[:4]) == [ALLOWED] * 4
