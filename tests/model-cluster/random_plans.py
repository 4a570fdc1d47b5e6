"""Random Terraform plans for one random cluster, judged by the gate and by the oracle.

Each edit gives the resource changes that Terraform would plan, and the calls that applying them
makes. The oracle makes those calls on a copy of the world, in every order that Terraform allows,
and sees who is locked out. random_worlds.py runs this.
"""

import copy
import dataclasses
import json
from collections.abc import Callable

from situations import same, tf_group, tf_role
from world import (
    ADMIN,
    EDIT,
    MAP,
    OWN,
    SCRATCH,
    VIEW,
    Refusal,
    World,
    change,
    tf_cluster,
    tf_entry,
    tf_policy,
)

DESTROY_FIRST, CREATE_FIRST = ["delete", "create"], ["create", "delete"]
Step = Callable[[World], object]


@dataclasses.dataclass
class Edit:
    arn: str
    changes: list[dict]
    orders: list[list[Step]]  # A step that EKS refuses does not stop the next one.
    is_approvable: bool = False  # It does what its author meant, so naming the loss should be enough.


# The calls that an apply makes.


def in_turn(*steps):
    """Each step depends on the one before it, so a refusal stops the rest."""
    return lambda world: [step(world) for step in steps]


def associate(arn, policy, namespaces):
    body = {"policyArn": policy, "accessScope": {"namespaces": namespaces}}
    return lambda world: world.act("AssociateAccessPolicy", arn, body=body)


def disassociate(arn, policy):
    return lambda world: world.act("DisassociateAccessPolicy", arn, policy)


def delete_entry(arn):
    return lambda world: world.entries.pop(arn, None)


def create_entry(arn, like):
    policies = [associate(arn, *policy) for policy in like["policies"].items()]
    names = (like["kubernetesGroups"], like["username"]) if like["type"] == "STANDARD" else ()
    return in_turn(lambda world: world.entry(arn, like["type"], *names), *policies)


def delete_principal(arn):
    return lambda world: world.iam.pop(arn)


def recreate_principal(arn):
    return lambda world: world.iam[arn].update(created=world.tick())


# The resources of a plan.


def stored(arn, entry):
    """An entry and its associations, as the state holds them."""
    return [tf_entry(arn, **entry), *(tf_policy(arn, *policy) for policy in entry["policies"].items())]


def configured(arn, entry):
    """The same as a configuration gives them, which leaves a node's groups and username to EKS."""
    resources = stored(arn, entry)
    return resources if entry["type"] == "STANDARD" else [tf_entry(arn, entry["type"]), *resources[1:]]


def destroyed(world, arn):
    return [change(one, None) for one in stored(arn, world.entries[arn])] if arn in world.entries else []


def replaced(arn, entry, actions):
    return [change(old, new, actions) for old, new in zip(stored(arn, entry), configured(arn, entry), strict=True)]


def tf_compute(name, arn, type):
    if type == "FARGATE_LINUX":
        values = {"cluster_name": "prod", "fargate_profile_name": name, "pod_execution_role_arn": arn}
        return "aws_eks_fargate_profile", values
    kind, values = tf_group(name, arn)
    return kind, {**values, "ami_type": "WINDOWS_CORE_2022_x86_64" if type == "EC2_WINDOWS" else "AL2_x86_64"}


# What an edit can be about. A plan manages only the principals of the cluster's own account.


def principals(world):
    return [arn for arn in world.iam if OWN in arn]


def with_entries(world):
    return [arn for arn in world.entries if arn in world.iam]


def associations(world):
    return [(arn, *policy) for arn in with_entries(world) for policy in world.entries[arn]["policies"].items()]


# The edits. Each yields every way in which it fits the world, and one of those is drawn.


def a_viewer_is_added(world, dice):
    if world.mode != MAP:
        arn = world.principal("viewer")
        entry = {"type": "STANDARD", "kubernetesGroups": [], "username": "", "policies": {VIEW: None}}
        yield Edit(arn, [change(None, one) for one in configured(arn, entry)], [[create_entry(arn, entry)]])


def an_entry_is_destroyed(world, dice):
    for arn in with_entries(world):
        yield Edit(arn, destroyed(world, arn), [[delete_entry(arn)]], is_approvable=True)


def an_association_is_destroyed(world, dice):
    for arn, policy, scope in associations(world):
        changes = [change(tf_policy(arn, policy, scope), None)]
        yield Edit(arn, changes, [[disassociate(arn, policy)]], is_approvable=True)


def a_role_is_destroyed_alone(world, dice):
    for arn in principals(world):
        yield Edit(arn, [change(tf_role(arn), None)], [[delete_principal(arn)]])


def a_role_is_destroyed_with_its_entry(world, dice):
    managed = [arn for arn, _ in world.compute.values()]
    for arn in principals(world):
        changes = [change(tf_role(arn), None), *destroyed(world, arn)]
        yield Edit(arn, changes, [[delete_entry(arn), delete_principal(arn)]], is_approvable=arn not in managed)


def an_unused_node_role_is_destroyed(world, dice):
    if world.mode != MAP:
        world.entry(arn := world.principal("unused", runs="EC2_LINUX"), "EC2_LINUX")
        changes = [change(tf_role(arn), None), *destroyed(world, arn)]
        yield Edit(arn, changes, [[delete_entry(arn), delete_principal(arn)]])


def a_managed_group_goes_with_its_role(world, dice):
    for name, (arn, type) in world.compute.items():

        def delete_group(world, name=name, arn=arn):
            del world.compute[name]
            world.nodes = [role for role in world.nodes if role != arn]

        if arn in world.iam:
            changes = [change(tf_compute(name, arn, type), None), change(tf_role(arn), None)]
            yield Edit(arn, changes, [[delete_group, delete_entry(arn), delete_principal(arn)]])


def a_role_is_recreated(world, dice):
    for arn in principals(world):
        yield Edit(arn, [change(tf_role(arn), tf_role(arn), DESTROY_FIRST)], [[recreate_principal(arn)]])


def a_second_association_is_created(world, dice):
    """EKS holds one association for a principal and a policy, so the second replaces the first one's scope."""
    for arn, policy, scope in associations(world):
        new_scope = dice.choice([None, ["app"]])
        changes = [same(tf_policy(arn, policy, scope)), change(None, tf_policy(arn, policy, new_scope))]
        yield Edit(arn, changes, [[associate(arn, policy, new_scope)]])


def one_of_two_associations_is_destroyed(world, dice):
    """Disassociating names only the principal and the policy, so it takes the other resource's too."""
    for arn, policy, scope in associations(world):
        changes = [same(tf_policy(arn, policy, scope)), change(tf_policy(arn, policy, scope), None)]
        yield Edit(arn, changes, [[disassociate(arn, policy)]])


def replacements_of_associations(world, dice, actions):
    for arn, policy, scope in associations(world):
        others = [other for other in (ADMIN, EDIT, VIEW) if other not in world.entries[arn]["policies"]]
        new_policy, new_scope = dice.choice([policy, policy, *others]), dice.choice([None, scope, ["app"]])
        steps = {"delete": disassociate(arn, policy), "create": associate(arn, new_policy, new_scope)}
        changes = [change(tf_policy(arn, policy, scope), tf_policy(arn, new_policy, new_scope), actions)]
        yield Edit(arn, changes, [[in_turn(*(steps[action] for action in actions))]])


def an_association_is_replaced_destroy_first(world, dice):
    return replacements_of_associations(world, dice, DESTROY_FIRST)


def an_association_is_replaced_create_first(world, dice):
    return replacements_of_associations(world, dice, CREATE_FIRST)


def an_entry_is_replaced_destroy_first(world, dice):
    for arn in with_entries(world):
        entry = world.entries[arn]
        yield Edit(arn, replaced(arn, entry, DESTROY_FIRST), [[delete_entry(arn), create_entry(arn, entry)]])
        # If the associations are not replaced too, EKS drops them and Terraform does not know.
        changes = [replaced(arn, entry, DESTROY_FIRST)[0], *map(same, stored(arn, entry)[1:])]
        yield Edit(arn, changes, [[delete_entry(arn), create_entry(arn, {**entry, "policies": {}})]])


def an_entry_is_replaced_create_first(world, dice):
    """EKS refuses a second entry for one principal, so the apply stops and nothing changes."""
    for arn in with_entries(world):
        entry = world.entries[arn]
        yield Edit(arn, replaced(arn, entry, CREATE_FIRST), [[in_turn(create_entry(arn, entry), delete_entry(arn))]])


def an_entry_moves_to_another_address(world, dice):
    """Without a moved block, nothing orders the create and the delete."""
    for arn in with_entries(world):
        entry = world.entries[arn]
        steps = [delete_entry(arn), create_entry(arn, entry)]
        changes = [*destroyed(world, arn), *(change(None, one) for one in configured(arn, entry))]
        yield Edit(arn, changes, [steps, steps[::-1]])


EDITS = [
    a_viewer_is_added,
    an_entry_is_destroyed,
    an_association_is_destroyed,
    a_role_is_destroyed_alone,
    a_role_is_destroyed_with_its_entry,
    an_unused_node_role_is_destroyed,
    a_managed_group_goes_with_its_role,
    a_role_is_recreated,
    a_second_association_is_created,
    one_of_two_associations_is_destroyed,
    an_association_is_replaced_destroy_first,
    an_association_is_replaced_create_first,
    an_entry_is_replaced_destroy_first,
    an_entry_is_replaced_create_first,
    an_entry_moves_to_another_address,
]


# The oracle's verdict.


@dataclasses.dataclass
class Harm:
    """The worst that any order of an edit's steps does."""

    locked_out: set[str] = dataclasses.field(default_factory=set)  # Admins, and the roles of nodes that remain.
    takes_any_right: bool = False
    leaves_no_admin: bool = False
    is_refused: bool = False
    leaves_its_nodes_out: bool = False  # Even if they were out already, such a change is not plainly harmless.


def admins(world):
    return {arn for arn in world.iam if world.rights(arn) == {"*"}}


def used_roles(world):
    return {*world.nodes, *(arn for arn, _ in world.compute.values())}


def working_node_roles(world):
    return {arn for arn in used_roles(world) if arn in world.iam and world.nodes_get_in(arn)}


def harm_of(world, edit):
    harm = Harm()
    for order in edit.orders:
        after = copy.deepcopy(world)
        for step in order:
            try:
                step(after)
            except Refusal:
                harm.is_refused = True
        harm.locked_out |= admins(world) - admins(after)
        harm.locked_out |= (working_node_roles(world) & used_roles(after)) - working_node_roles(after)
        harm.leaves_no_admin |= not admins(after)
        harm.leaves_its_nodes_out |= edit.arn in used_roles(after) - working_node_roles(after)
        rights_after = after.everyones_rights()
        for arn, rights in world.everyones_rights().items():
            is_retired_node_role = world.iam[arn]["runs"] and arn not in used_roles(after)
            kept = rights_after.get(arn, set())
            harm.takes_any_right |= not is_retired_node_role and kept != {"*"} and not rights <= kept
    return harm


# The gate's verdict.


def gate(world, changes, approved=()):
    (approvals := SCRATCH / "approvals.txt").write_text("".join(f"{arn}\n" for arn in approved))
    plan = world.plan_file(same(tf_cluster(world.mode)), *changes)
    # No API shows who created the cluster, so that is in sight only if the user says it.
    creator = ["--creator-arn", world.creator] if world.creator and world.mode == MAP else []
    return world.report("plan", plan, "--live", "--aws", "--approvals", str(approvals), *creator)


def bare_gate_status(world, edit):
    """Runs the gate with no flags, on a plan that also holds the principal's entry and associations."""
    changing = [one["change"]["before"] for one in edit.changes]
    unchanged = [same(one) for one in stored(edit.arn, world.entries[edit.arn]) if one[1] not in changing]
    process = world.start("plan", world.plan_file(same(tf_cluster(world.mode)), *unchanged, *edit.changes))
    process.communicate()
    return process.returncode


def check_edit(world, name, edit, say):
    harm = harm_of(world, edit)
    entry = world.entries.get(edit.arn)
    if (
        edit.arn in harm.locked_out
        and entry
        and (entry["type"] != "STANDARD" or entry["policies"].get(ADMIN, 1) is None)
    ):
        say("gate: with no flags, a loss that the plan shows passes", bare_gate_status(world, edit) == 1, name)

    # The caller may have no right to read the cluster. Another account's IAM is never in sight.
    report = gate(world, edit.changes)
    if not report or world.denied or set(report["notChecked"]) - {"iam"}:
        return
    detail = f"{name}: {edit.arn}: {json.dumps(report['findings'])}"
    if harm.locked_out:
        say(f"gate: a loss passes when {name}", not report["passed"], detail)
    elif not (harm.takes_any_right or harm.is_refused or harm.leaves_its_nodes_out):
        say(f"gate: a harmless change blocks when {name}", report["passed"], detail)
    elif harm.is_refused and len(edit.orders) == 1:
        say(f"gate: a refused apply passes when {name}", not report["passed"], detail)

    if harm.locked_out and edit.is_approvable:
        approved = gate(world, edit.changes, harm.locked_out)
        detail = f"{name}: {edit.arn}: {json.dumps(approved['findings'])}"
        if harm.leaves_no_admin:
            say("gate: an approval lets the last admin go", not approved["passed"], detail)
        else:
            say("gate: an approved loss blocks", approved["passed"], detail)


def check_gate(world, dice, say):
    for make_edits in EDITS:
        before = copy.deepcopy(world)
        edits = list(make_edits(before, dice))
        if edits:
            check_edit(before, make_edits.__name__.replace("_", " "), dice.choice(edits), say)
