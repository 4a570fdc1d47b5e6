"""The EKS API's paths and JSON, for the calls that moto does not answer."""

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import unquote

from harness.aws.eks import AccessEntry, Eks, Update, require
from harness.maps import Json

PAGE = 100
ENTRY = "access-entries/*"
ACTIONS = {
    ("GET", ""): "DescribeCluster",
    ("POST", "update-config"): "UpdateClusterConfig",
    ("GET", "updates/*"): "DescribeUpdate",
    ("GET", "access-entries"): "ListAccessEntries",
    ("POST", "access-entries"): "CreateAccessEntry",
    ("GET", ENTRY): "DescribeAccessEntry",
    ("POST", ENTRY): "UpdateAccessEntry",
    ("DELETE", ENTRY): "DeleteAccessEntry",
    ("GET", f"{ENTRY}/access-policies"): "ListAssociatedAccessPolicies",
    ("POST", f"{ENTRY}/access-policies"): "AssociateAccessPolicy",
    ("DELETE", f"{ENTRY}/access-policies/*"): "DisassociateAccessPolicy",
    ("GET", "node-groups"): "ListNodegroups",
    ("GET", "node-groups/*"): "DescribeNodegroup",
    ("GET", "fargate-profiles"): "ListFargateProfiles",
    ("GET", "fargate-profiles/*"): "DescribeFargateProfile",
}
RESOURCE_KINDS = {"access-entries": "access-entry", "node-groups": "nodegroup", "fargate-profiles": "fargateprofile"}


@dataclass
class Call:
    action: str
    cluster: str
    collection: str
    names: list[str]
    query: dict[str, str]
    body: Json

    @staticmethod
    def of(method: str, path: str, query: dict[str, str], body: Json) -> "Call":
        _, _, cluster, *rest = path.split("/")
        shape = "/".join("*" if index % 2 else part for index, part in enumerate(rest))
        names = [unquote(name) for name in rest[1::2]]
        return Call(ACTIONS[method, shape], unquote(cluster), rest[0] if rest else "", names, query, body)

    def resource(self, eks: Eks) -> str:
        """What a policy must name."""
        if self.names and self.collection in RESOURCE_KINDS:
            return eks.arn.replace(":cluster/", f":{RESOURCE_KINDS[self.collection]}/") + "/id"
        return eks.arn

    def page(self, key: str, items: list[Json]) -> Json:
        start, size = int(self.query.get("nextToken", 0)), int(self.query.get("maxResults", PAGE))
        require(size <= PAGE, "maxResults is at most 100")
        return {
            key: items[start : start + size],
            **({"nextToken": str(start + size)} if start + size < len(items) else {}),
        }


def answer(eks: Eks, call: Call, where: Json) -> Json:
    """`where` holds the cluster's endpoint, CA and OIDC issuer."""
    body, principal = call.body, call.names[0] if call.names else ""
    names = body.get("kubernetesGroups"), body.get("username", "")

    def entry(entry: AccessEntry) -> Json:
        arn = eks.arn.replace(":cluster/", ":access-entry/") + "/id"
        fields = {"type": entry.type, "kubernetesGroups": entry.groups, "username": entry.username, "tags": {}}
        times = {"createdAt": entry.created, "modifiedAt": entry.created}
        return {
            "accessEntry": {
                "clusterName": eks.name,
                "principalArn": entry.principal,
                "accessEntryArn": arn,
                **fields,
                **times,
            }
        }

    def update(update: Update) -> Json:
        errors = [{"errorMessage": "The update failed"}] if update.status == "Failed" else []
        return {"update": {"id": update.id, "status": update.status, "type": "AccessConfigUpdate", "errors": errors}}

    def policies() -> list[Json]:
        owner = eks.entry(principal)
        times = {"associatedAt": owner.created, "modifiedAt": owner.created}
        return [{"policyArn": arn, "accessScope": scope, **times} for arn, scope in owner.policies.items()]

    def list_entries() -> Json:
        eks.require_entries_on()
        return call.page("accessEntries", sorted(eks.entries))

    def associate() -> Json:
        eks.associate(principal, body["policyArn"], body["accessScope"])
        return {}

    # The status stays ACTIVE through an update, which stands for its lag.
    cluster = {"name": eks.name, "arn": eks.arn, "status": "ACTIVE", "accessConfig": {"authenticationMode": eks.mode}}
    handlers: dict[str, Callable[[], Json]] = {
        "DescribeCluster": lambda: {"cluster": {**cluster, **where}},
        "UpdateClusterConfig": lambda: update(eks.update_mode(body["accessConfig"]["authenticationMode"])),
        "DescribeUpdate": lambda: update(eks.updates[call.names[0]]),
        "ListAccessEntries": list_entries,
        "CreateAccessEntry": lambda: entry(
            eks.create_entry(body["principalArn"], body.get("type", "STANDARD"), *names)
        ),
        "DescribeAccessEntry": lambda: entry(eks.entry(principal)),
        "UpdateAccessEntry": lambda: entry(eks.update_entry(principal, *names)),
        "DeleteAccessEntry": lambda: eks.entries.pop(eks.entry(principal).principal) and {},
        "ListAssociatedAccessPolicies": lambda: call.page("associatedAccessPolicies", policies()),
        "AssociateAccessPolicy": associate,
        "DisassociateAccessPolicy": lambda: eks.entry(principal).policies.pop(call.names[1]) and {},
    }
    return handlers[call.action]()
