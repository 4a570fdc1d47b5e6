"""A random list of allowed admins for one random cluster, and random plans that may make an admin.

The oracle applies each plan to a copy of the world, and sees who has every right that it lacked.
random_worlds.py runs this.
"""

import copy
import fnmatch
import json

from random_plans import admins, associate, configured, create_entry, delete_entry, destroyed, principals, with_entries
from situations import only, same
from world import ADMIN, EDIT, MAP, OWN, Refusal, canonical, change, tf_cluster, tf_entry, tf_policy

GROUPS = ["dev", "ops", "audit", "system:admins", "system:masters"]
USERNAMES = ["alice", "bob", "{{AccountID}}:ci", "someone"]


def key(arn):
    return canonical(arn).lower()


def random_list(world, dice):
    patterns = [f"arn:aws:iam::{OWN}:role/nobody"]
    for arn in dice.sample(sorted(world.iam), len(world.iam) // 3):
        name = arn.rsplit("/", 1)[1]
        patterns.append(dice.choice([arn, key(arn), f"*/{name}", canonical(arn)[:-1] + "*"]))
    return patterns


def unlisted(arns, patterns):
    def is_listed(arn):
        return any(
            fnmatch.fnmatchcase(key(arn), key(pattern) if "*" not in pattern else pattern.lower())
            for pattern in patterns
        )

    return {key(arn) for arn in arns if not is_listed(arn)}


# The edits. Each gives the resource changes, and makes the same change to `after`.


def an_entry_is_created(before, after, dice):
    arn = dice.choice([arn for arn in principals(before) if arn not in before.entries and before.mode != MAP])
    policies = dice.choice([{}, {ADMIN: None}, {ADMIN: None}, {ADMIN: ["app"]}, {EDIT: None}])
    entry = {"type": "STANDARD", "kubernetesGroups": [dice.choice(GROUPS[:3])], "username": "", "policies": policies}
    create_entry(arn, entry)(after)
    return [change(None, one) for one in configured(arn, entry)]


def a_policy_is_associated(before, after, dice):
    arn = dice.choice([arn for arn in with_entries(before) if before.entries[arn]["type"] == "STANDARD"])
    scope = dice.choice([None, None, ["app"]])
    associate(arn, ADMIN, scope)(after)
    return [change(None, tf_policy(arn, ADMIN, scope))]


def an_entry_gets_other_names(before, after, dice):
    others = [arn for arn in with_entries(before) if arn not in admins(before)]
    arn = dice.choice([arn for arn in others if before.entries[arn]["type"] == "STANDARD"])
    bound = [name for role, kind, name, _ in before.bindings if (role, kind) == ("cluster-admin", "User")]
    username = dice.choice([name for name in bound if name in USERNAMES] or USERNAMES)
    after.entries[arn].update(kubernetesGroups=GROUPS[:3], username=username)
    return [change(tf_entry(arn, **before.entries[arn]), tf_entry(arn, **after.entries[arn]))]


def an_entry_stops_hiding_the_map(before, after, dice):
    arn = dice.choice(with_entries(before))
    delete_entry(arn)(after)
    return destroyed(before, arn)


def tf_map(world):
    data = world.config_map()["data"]
    metadata = [{"name": "aws-auth", "namespace": "kube-system"}]
    return "kubernetes_config_map_v1_data", {"metadata": metadata, "data": data, "force": True}


def the_map_gets_an_entry(before, after, dice):
    arn = dice.choice([arn for arn in before.iam if not before.iam[arn]["runs"]])
    after.mapped(arn, dice.choice(USERNAMES), dice.choice(GROUPS))
    return [change(tf_map(before), tf_map(after))]


def a_binding_is_created(before, after, dice):
    role = dice.choice(["cluster-admin"] * 4 + ["view"])
    by_account = canonical(dice.choice(sorted(before.iam)))
    groups_in_use = [group for arn in sorted(before.iam) if (login := before.login(arn)) for group in login[1]]
    groups = [group for group in groups_in_use if group in GROUPS[:3]] or GROUPS
    kind, name = dice.choice(
        [("Group", dice.choice(groups))] * 2 + [("User", dice.choice(["alice", "bob", by_account]))]
    )
    after.bindings.append((role, kind, name, None))
    values = {"metadata": [{"name": "new"}], "role_ref": [{"name": role}], "subject": [{"kind": kind, "name": name}]}
    return [change(None, ("kubernetes_cluster_role_binding_v1", values))]


def a_binding_and_the_map_change_together(before, after, dice):
    return the_map_gets_an_entry(before, after, dice) + a_binding_is_created(before, after, dice)


EDITS = [
    an_entry_is_created,
    a_policy_is_associated,
    an_entry_gets_other_names,
    an_entry_stops_hiding_the_map,
    the_map_gets_an_entry,
    a_binding_is_created,
    a_binding_and_the_map_change_together,
]


# The oracle's verdict.


def as_the_webhook_sees(world):
    """It knows neither the access entries, the mode nor IAM, so it takes the map at its word."""
    seen = copy.deepcopy(world)
    seen.entries, seen.mode = {}, MAP
    named = [item.get("rolearn") or item.get("userarn") for item in world.map["mapRoles"] + world.map["mapUsers"]]
    named += [name for _, _, name, _ in world.bindings if name.startswith("arn:")]
    if world.mode == MAP:
        named.append(world.creator)
    else:
        seen.creator = None
    running = {key(arn): world.runs[arn] for arn in world.nodes}
    seen.iam = {arn: {"created": 0, "runs": running.get(key(arn))} for arn in named if arn and arn == canonical(arn)}
    return seen


def new_admins(before, after):
    """Those who become admins at once, or as soon as someone starts an instance with their role."""
    grants = set()
    for starts_instances in (False, True):
        worlds = copy.deepcopy([before, after])
        for world in worlds if starts_instances else []:
            for arn, principal in world.iam.items():
                principal["runs"] = "EC2_LINUX" if ":role/" in arn else None
        had, has = ({key(arn) for arn in admins(world)} for world in worlds)
        grants |= has - had
    return grants


def left_to_chance(world):
    """The authenticator picks at random among entries that spell one ARN differently, and EKS may
    have sso: entries switched off. The model picks one outcome, so it cannot judge these."""
    items = world.map["mapRoles"] + world.map["mapUsers"]
    spellings = {item.get("rolearn") or item.get("userarn") for item in items if "sso" not in item}
    twins = {arn.lower() for arn in spellings if sum(other.lower() == arn.lower() for other in spellings) > 1}
    has_matcher = any("sso" in item for item in items)
    return twins | {key(arn) for arn in world.iam if has_matcher and "AWSReservedSSO_" in arn}


def named(report, severity):
    findings = [one for one in report["findings"] if (one["kind"], one["severity"]) == ("admin_not_allowed", severity)]
    return {key(one["arn"]) for one in findings if not one["arn"].startswith("sso:")}


def sees_everything(world, report):
    return report and not world.denied and not set(report["notChecked"]) - {"iam"}


def check_list(world, dice, say):
    patterns = random_list(world, dice)
    # No API shows who created the cluster, so that is in sight only if the user says it.
    flags = only(*patterns) + (["--creator-arn", world.creator] if world.creator and world.mode == MAP else [])
    report = world.report("doctor", *flags)
    if not sees_everything(world, report):
        return
    differing = (named(report, "error") ^ unlisted(admins(world), patterns)) - left_to_chance(world)
    say("list: doctor names others than the unlisted admins", not differing, (differing, patterns))

    for edit in EDITS:
        after = copy.deepcopy(world)
        try:
            changes = edit(world, after, dice)
        except (IndexError, Refusal):  # Nothing in this world fits the edit.
            continue
        report = world.report(
            "plan", world.plan_file(same(tf_cluster(world.mode)), *changes), "--live", "--aws", *flags
        )
        grants = new_admins(world, after) | new_admins(as_the_webhook_sees(world), as_the_webhook_sees(after))
        expected = unlisted(grants, patterns) - left_to_chance(after)
        blocked = named(report, "blocked") - left_to_chance(after)
        name, detail = edit.__name__.replace("_", " "), (expected, patterns, json.dumps([changes, report["findings"]]))
        if expected:
            say(f"list: an unlisted grant passes when {name}", blocked == expected and not report["passed"], detail)
        else:
            say(f"list: a change with no unlisted grant is stopped when {name}", not blocked, detail)
