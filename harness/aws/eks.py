"""What moto lacks: the authentication mode and access entries, with the rules in docs/access-entries.md."""

import time
import uuid
from dataclasses import dataclass, field

from harness.aws.account import ACCOUNT, Account
from harness.maps import Json

MODES = ["CONFIG_MAP", "API_AND_CONFIG_MAP", "API"]
INSTANCE, SESSION = "system:node:{{EC2PrivateDNSName}}", "system:node:{{SessionName}}"
NODE_TYPES = {
    "EC2_LINUX": (INSTANCE, ["system:nodes"]),
    "EC2_WINDOWS": (INSTANCE, ["system:nodes", "eks:kube-proxy-windows"]),
    "FARGATE_LINUX": (SESSION, ["system:nodes", "system:node-proxier"]),
    "HYBRID_LINUX": (SESSION, ["system:nodes"]),
    "HYPERPOD_LINUX": (SESSION, ["system:nodes"]),
    "EC2": (SESSION, ["system:nodes"]),
}
RESERVED_PREFIXES = ("system:", "eks:", "aws:", "amazon:", "iam:")
CLUSTER_SCOPE = {"type": "cluster", "namespaces": []}


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        self.status, self.code, self.message = status, code, message


def require(condition: object, message: str, status: int = 400, code: str = "InvalidParameterException") -> None:
    if not condition:
        raise Refusal(status, code, message)


@dataclass
class AccessEntry:
    principal: str
    type: str
    groups: list[str]
    username: str
    unique_id: str | None
    created: float = field(default_factory=time.time)
    policies: dict[str, Json] = field(default_factory=dict)


@dataclass
class Update:
    mode: str
    ends: float
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    status: str = "InProgress"


class Eks:
    def __init__(self, account: Account, name: str) -> None:
        self.account, self.name = account, name
        self.arn = f"arn:{account.partition}:eks:{account.region}:{ACCOUNT}:cluster/{name}"
        self.admin_policy = f"arn:{account.partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
        self.token_name = name
        self.mode = MODES[0]
        self.entries: dict[str, AccessEntry] = {}
        self.updates: dict[str, Update] = {}
        self.creator: str | None = None
        self.compute: dict[str, str] = {}
        self.update_seconds, self.entry_seconds = 0.0, 0.0
        self.fails_updates, self.makes_node_entries = False, True
        account.eks.create_cluster(name=name, roleArn=f"arn:aws:iam::{ACCOUNT}:role/cluster", resourcesVpcConfig={})

    def node_group(self, name: str, role: str, ami: str = "AL2_x86_64") -> None:
        self.account.eks.create_nodegroup(
            clusterName=self.name, nodegroupName=name, nodeRole=role, subnets=["subnet-0a"], amiType=ami
        )
        self.compute[role] = "EC2_WINDOWS" if ami.startswith("WINDOWS") else "EC2_LINUX"

    def delete_node_group(self, name: str) -> None:
        """EKS takes the role's entry away with the role's node group."""
        role = self.account.eks.delete_nodegroup(clusterName=self.name, nodegroupName=name)["nodegroup"]["nodeRole"]
        del self.compute[role]
        self.entries.pop(role, None)

    def fargate_profile(self, name: str, role: str) -> None:
        self.account.eks.create_fargate_profile(
            clusterName=self.name, fargateProfileName=name, podExecutionRoleArn=role, selectors=[{"namespace": name}]
        )
        self.compute[role] = "FARGATE_LINUX"

    def update_mode(self, mode: str) -> Update:
        is_idle = all(update.status != "InProgress" for update in self.updates.values())
        require(is_idle, "Cannot update because an update is in progress", 409, "ResourceInUseException")
        is_next = mode in MODES and MODES.index(mode) == MODES.index(self.mode) + 1
        require(is_next, f"Unsupported authentication mode update from {self.mode} to {mode}")
        update = Update(mode, time.monotonic() + self.update_seconds)
        self.updates[update.id] = update
        return update

    def catch_up(self) -> None:
        for update in self.updates.values():
            if update.status == "InProgress" and time.monotonic() >= update.ends:
                update.status = "Failed" if self.fails_updates else "Successful"
                if not self.fails_updates:
                    self.switch(update.mode)

    def switch(self, mode: str) -> None:
        was_off, self.mode = self.mode == MODES[0], mode
        if was_off and self.creator:
            self.create_entry(self.creator).policies[self.admin_policy] = CLUSTER_SCOPE
        for role, entry_type in self.compute.items() if was_off and self.makes_node_entries else []:
            self.create_entry(role, entry_type)

    def require_entries_on(self) -> None:
        message = "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP]"
        require(self.mode != MODES[0], message, code="InvalidRequestException")

    def entry(self, principal: str) -> AccessEntry:
        self.require_entries_on()
        require(principal in self.entries, "The principalArn could not be found", 404, "ResourceNotFoundException")
        return self.entries[principal]

    def create_entry(
        self, principal: str, type: str = "STANDARD", groups: list[str] | None = None, username: str = ""
    ) -> AccessEntry:
        self.require_entries_on()
        is_own = f"::{ACCOUNT}:" in principal
        require(":iam::" in principal and "/aws-service-role/" not in principal, "The principalArn is not valid")
        require(not is_own or principal in self.account.unique_ids, "The principalArn is invalid: invalid principal.")
        require(principal not in self.entries, "The access entry is already in use", 409, "ResourceInUseException")
        if type != "STANDARD":
            require(type in NODE_TYPES and is_own and ":role/" in principal, f"{type} needs a role of this account")
            require(not groups and not username, f"{type} takes no groups and no username")
            username, groups = NODE_TYPES[type]
        else:
            check_names(groups or [], username)
        unique_id = self.account.unique_ids.get(principal)
        username = username or default_username(principal)
        self.entries[principal] = AccessEntry(principal, type, groups or [], username, unique_id)
        return self.entries[principal]

    def update_entry(self, principal: str, groups: list[str] | None, username: str) -> AccessEntry:
        """A field that the request leaves out is reset, and not kept."""
        entry = self.entry(principal)
        require(entry.type == "STANDARD", f"{entry.type} takes no groups and no username")
        check_names(groups or [], username)
        entry.groups, entry.username = groups or [], username or default_username(principal)
        return entry

    def associate(self, principal: str, policy: str, scope: Json = CLUSTER_SCOPE) -> None:
        """Associating a policy again replaces its scope."""
        entry = self.entry(principal)
        require(entry.type in ("STANDARD", "EC2"), f"{entry.type} takes no access policy")
        is_known = policy.startswith(self.admin_policy.rsplit("/", 1)[0])
        require(is_known, "The policyArn could not be found", 404, "ResourceNotFoundException")
        entry.policies[policy] = {"namespaces": [], **scope}


def default_username(principal: str) -> str:
    if ":role/" not in principal:
        return principal
    head, name = principal.split(":role/")[0].replace(":iam:", ":sts:"), principal.rsplit("/", 1)[1]
    return f"{head}:assumed-role/{name}/{{{{SessionName}}}}"


def check_names(groups: list[str], username: str) -> None:
    require(not any(group.startswith(RESERVED_PREFIXES) for group in groups), "A group has a reserved prefix")
    require(not username.startswith(RESERVED_PREFIXES), "The username has a reserved prefix")
    lead, template, _ = username.partition("{{SessionName")
    require(not template or ":" in lead, "The username needs a colon before {{SessionName}}")
