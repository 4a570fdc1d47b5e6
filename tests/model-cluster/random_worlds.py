"""Seeded random clusters: doctor, migrate, plan, show and rescue against the oracle in world.py.

GUARD=path/to/aws-auth-guard python3 random_worlds.py FIRST_SEED COUNT    # a tally; exits 1 on any mismatch
GUARD=... python3 random_worlds.py SEED                                   # that world, and its mismatches
"""

import collections
import copy
import json
import random
import sys

from random_grants import check_list
from random_plans import check_gate
from world import (
    ADMIN,
    API,
    BOTH,
    EDIT,
    INSTANCE,
    MAP,
    NODE_TYPES,
    OTHER,
    OWN,
    VIEW,
    Refusal,
    World,
    canonical,
    change,
    require,
    tf_cluster,
    tf_entry,
    tf_policy,
)

TYPES = ["EC2_LINUX", "EC2_WINDOWS", "FARGATE_LINUX", "HYBRID_LINUX"]
GROUPS = ["dev", "ops", "audit", "two words", "it's ${x}"]
USERNAMES = [
    "alice",
    "bob",
    "dev:{{SessionName}}",
    "{{SessionName}}",
    "{{AccountID}}:ci",
    "admin:{{SessionNameRaw}}",
    "",
]
RIGHTS = [
    "ListRoles",
    "GetRole",
    "ListUsers",
    "GetUser",
    "ListAccessEntries",
    "DescribeAccessEntry",
    "ListAssociatedAccessPolicies",
    "ListNodegroups",
    "DescribeNodegroup",
    "ListFargateProfiles",
]


def generate(seed):
    dice, world = random.Random(seed), World(MAP)
    chance, pick, some = (
        lambda p: dice.random() < p,
        dice.choice,
        lambda items, most: dice.sample(items, dice.randint(0, most)),
    )
    world.caller, people, machines = world.principal("me", "/team/"), [], []
    world.mapped(world.caller, "me:{{SessionName}}", "system:masters")
    world.creator = world.principal("creator") if chance(0.5) else None
    for index in range(dice.randint(1, 4)):
        name, path, kind = pick(
            [
                (f"Role{index}", "/", "role"),
                (f"role{index}", "/a/b/", "role"),
                (f"User{index}", pick(["/", "/people/"]), "user"),
                (f"AWSReservedSSO_Set{index}_0123abcd", "/aws-reserved/sso.amazonaws.com/", "role"),
            ]
        )
        arn = world.principal(name, path, kind, OTHER if path == "/" and chance(0.25) else OWN)
        people.append(arn)
        for _ in range(pick([0, 1, 1, 1, 1, 2])):
            groups = some(GROUPS, 2) + ["system:masters"] * chance(0.3) + ["system:admins"] * chance(0.04)
            spelt = arn if chance(0.1) else canonical(arn).lower() if chance(0.2) and kind == "role" else None
            world.mapped(arn, INSTANCE if chance(0.03) else pick(USERNAMES), *groups, spelt=spelt)
        if "SSO" in name and chance(0.1):
            sso = {"permissionSetName": f"Set{index}", "accountID": OWN}
            world.map["mapRoles"].append({"sso": sso, "username": "sso:{{SessionName}}", "groups": ["system:masters"]})
    for index in range(dice.randint(1, 3)):
        type = pick(["EC2_LINUX", *TYPES])
        arn = world.principal(f"nodes{index}", pick(["/", "/eks/"]), runs=type)
        machines.append(arn)
        if type == "FARGATE_LINUX" or (type != "HYBRID_LINUX" and chance(0.5)):
            world.compute[f"group{index}"] = arn, type
        world.nodes += [arn] * (type != "FARGATE_LINUX")
        username, groups = NODE_TYPES[type]
        if chance(0.93):
            extra = [pick(["system:masters", "ops", "system:node-proxier"])] * chance(0.08)
            world.mapped(arn, username, *groups, *extra, spelt=arn if chance(0.05) else None)
    world.map["mapAccounts"] = [pick([OWN, OTHER])] * chance(0.05)
    world.bindings = [("cluster-admin", "Group", "system:admins", None)] + [
        (
            pick(["cluster-admin", "view", "edit"]),
            *pick([("Group", pick(GROUPS)), ("User", pick(["alice", "bob", "dev:pat", f"{OWN}:ci"]))]),
            pick([None, "app"]),
        )
        for _ in range(dice.randint(1, 5))
    ]
    # One session's name makes no admin of the role.
    world.bindings = [one for one in world.bindings if one[::2] != ("cluster-admin", "dev:pat")]
    for mode in pick([[], [BOTH], [BOTH], [BOTH], [BOTH, API]]):
        world.switch(mode)
    if world.mode == API or (world.mode == BOTH and chance(0.5)):
        world.entry(world.caller, policies={ADMIN: None})

    def entry_for(arn):
        policies = {policy: pick([None, ["app"], ["a", "b"]]) for policy in some([ADMIN, EDIT, VIEW], 2)}
        world.entry(arn, "STANDARD", some(GROUPS, 2), pick(["", "", "alice", "bob", "dev:{{SessionName}}"]), policies)

    for arn in people + machines if world.mode != MAP else []:
        if arn not in world.entries and chance(0.35):
            entry_for(arn) if arn in people or chance(0.1) else world.entry(
                arn, pick([world.iam[arn]["runs"]] * 12 + TYPES)
            )
    for arn in [arn for arn in people + machines if OWN in arn and chance(0.12)]:
        old, fate = (
            world.iam.pop(arn),
            pick(["deleted", "recreated", "moved"] if arn in people else ["deleted", "recreated"]),
        )
        if fate != "deleted":
            arn = arn.replace(":role/", f":role/{pick('az')}/") if fate == "moved" and "SSO" not in arn else arn
            world.iam[arn] = {**old, "created": world.tick()}
            if world.mode != MAP and arn not in world.entries and not old["runs"] and chance(0.7):
                entry_for(arn)
    world.denied = set(some(RIGHTS, 3)) if chance(0.25) else set()
    return world, dice


def lost(before, after):
    return {
        arn: sorted(rights - after[arn])
        for arn, rights in before.items()
        if after[arn] != {"*"} and rights - after[arn]
    }


def check_doctor(world, say):
    report, truth = world.report("doctor"), world.everyones_rights()
    rows = [(canonical(row["arn"]).lower(), row) for row in report["principals"]]
    real, is_whole = {canonical(arn).lower(): arn for arn in world.iam}, not set(report["notChecked"]) - {"iam"}
    for arn in (arn for arn in world.entries if truth.get(arn) and is_whole and not world.iam[arn]["runs"]):
        is_shown = any(key == canonical(arn).lower() and row["works"] is not False for key, row in rows)
        say("doctor: misses someone who gets in by an entry", is_shown, arn)
    for key, row in rows:
        is_unseen_node = "nodes" in report["notChecked"] and world.runs.get(real.get(key))
        is_old_path = key in real and row["arn"] in set(world.entries) - set(
            world.iam
        )  # The role was remade elsewhere.
        if row["works"] is not None and not key.startswith("sso:") and not is_unseen_node and not is_old_path:
            rights = truth.get(real.get(key), set())
            say("doctor: gets in, and does not", not row["works"] or rights, row)
            say("doctor: does not get in, and does", row["works"] or not rights, row)
            if row["works"] and rights:
                say("doctor: admin, and is not", not row["admin"] or rights == {"*"}, row)
                say("doctor: no admin, and is one", row["admin"] or rights != {"*"} or not is_whole, row)
    out = world.locked_out_nodes()
    errors = [finding for finding in report["findings"] if finding["severity"] == "error"]
    if not report["notChecked"]:
        say("doctor: passed with nodes locked out", not (out and report["passed"]), out)
        wrong = [
            f
            for f in errors
            if f["kind"].startswith("node_") and real.get(canonical(f["arn"]).lower()) not in [None, *out]
        ]
        say("doctor: error about nodes that get in", not wrong, wrong)
    if show := world.report("show", "--aws"):

        def kinds(r):
            return sorted(
                (f["kind"], f["arn"] or "", f["severity"])
                for f in r["findings"]
                if not f["kind"].startswith(("guard_", "map_defect"))
            )

        say("show and doctor disagree", kinds(show) == kinds(report), (kinds(show), kinds(report)))


def check_switch(world, say):
    report, plan, after = world.report("migrate"), world.plan_switch(), copy.deepcopy(world)
    after.switch(API)
    losses = lost(world.everyones_rights(), after.everyones_rights())
    if report and report["ready"]:
        say("migrate: ready, and the switch loses access", not losses, losses)
        say("migrate: ready, and no admin is left", {"*"} in after.everyones_rights().values(), report["notChecked"])
        say("migrate: ready, and plan blocks", plan["passed"], plan["findings"])
    if plan and not plan["notChecked"]:
        vital = {arn: gone for arn, gone in losses.items() if "*" in gone or str(gone).count("system:node:")}
        say("plan: passed, and the switch loses an admin or a node", not (plan["passed"] and vital), vital)
        say("plan: silent, and the switch loses access", plan["findings"] or not losses, losses)


def check_migration(world, say):
    if world.mode == MAP:
        before, report = world.everyones_rights(), world.report("migrate")
        world.switch(BOTH)
        warned = {row["arn"].lower() for row in report["principals"] if row["status"] == "cannot_move"}
        losses = {
            arn: gone
            for arn, gone in lost(before, world.everyones_rights()).items()
            if canonical(arn).lower() not in warned
        }
        say("migrate: turning entries on loses access unannounced", not losses, losses)
    if world.mode == API:
        return
    check_switch(world, say)
    before, script, had = world.everyones_rights(), world.run("migrate", "--emit", "aws-cli").stdout, set(world.entries)
    try:
        world.shell(script)
    except Refusal as refusal:  # A path that IAM would not give is announced.
        return say("emit: EKS refuses the script", "not checked in IAM" in script, (refusal.args, script))
    after = world.everyones_rights()
    for word, changes in ("loses", lost(before, after)), ("gains", lost(after, before)):
        for which, keep in ("an existing", True), ("a new", False):
            own = {arn: change for arn, change in changes.items() if (arn in had) == keep}
            say(f"emit: {word} rights by {which} entry", not own, own)
    check_switch(world, say)


def edit_entries(world, dice):
    """Makes one change to an access entry, and returns the plan for it."""
    without = [arn for arn in world.iam if arn not in world.entries and OWN in arn]
    arn = dice.choice([arn for arn in world.entries if arn in world.iam] + without)
    if not (old := world.entries.get(arn)):
        policies = {ADMIN: None} if dice.random() < 0.4 else {}
        world.entry(arn, groups=dice.sample(GROUPS, 1), policies=policies)
        return [
            change(None, tf_entry(arn, kubernetesGroups=world.entries[arn]["kubernetesGroups"])),
            *(change(None, tf_policy(arn, one)) for one in policies),
        ]
    entry, policies = tf_entry(arn, **old), [tf_policy(arn, *one) for one in old["policies"].items()]
    match dice.choice(["destroy", *["replace", "regroup"] * (old["type"] == "STANDARD"), *["detach"] * bool(policies)]):
        case "destroy":
            del world.entries[arn]
            return [change(one, None) for one in (entry, *policies)]
        case "replace":  # Its policies go with it, and Terraform does not know.
            old.update(policies={}, of=world.iam[arn]["created"], createdAt=world.tick())
            return [change(entry, entry, ["delete", "create"]), *(change(one, one) for one in policies)]
        case "regroup":
            old["kubernetesGroups"] = dice.sample(GROUPS, 1)
            return [change(entry, tf_entry(arn, **old))]
        case "detach":
            del old["policies"][policies[0][1]["policy_arn"]]
            return [change(policies[0], None)]


def check_plan(world, dice, say):
    if world.mode == MAP:
        return
    after = copy.deepcopy(world)
    edits = edit_entries(after, dice)
    report = world.plan(change(tf_cluster(world.mode), tf_cluster(world.mode)), *edits)
    if not report or report["notChecked"]:
        return
    was, now = world.everyones_rights(), after.everyones_rights()
    dropped = after.locked_out_nodes() - world.locked_out_nodes()
    say("plan: passed, and nodes drop", not (dropped and report["passed"]), dropped)
    say("plan: passed, and the last admin goes", {"*"} in now.values() or not report["passed"], report)
    edited = (edits[0]["change"]["before"] or edits[0]["change"]["after"])["principal_arn"]
    has_twin = any(canonical(arn) == canonical(edited) for arn in world.entries if arn != edited)
    if not world.iam[edited]["runs"] and not has_twin:
        say("plan: blocked, and nobody loses anything", report["passed"] or lost(was, now), report["findings"])
    listed = {canonical(row["arn"]).lower(): row for row in report.get("changes", ())}
    for arn in (arn for arn in was if was[arn] != now[arn]):
        row = listed.get(canonical(arn).lower())
        say("plan: a change in access is not listed", row, arn)
        if row:
            is_admin = [bool((row.get(side) or {}).get("admin")) for side in ("before", "after")]
            say("plan: a change has the wrong admin flag", is_admin == [was[arn] == {"*"}, now[arn] == {"*"}], row)


def check_rescue(world, dice, say):
    target = dice.choice([arn for arn in world.iam if arn != world.caller] or [world.principal("rescuer")])
    flags = ["--principal", target]
    if OWN in target and not world.iam[target]["runs"] and dice.random() < 0.6:
        world.caller, flags = target, []
    before, entries, mode = world.everyones_rights(), copy.deepcopy(world.entries), world.mode
    command, left = ["rescue", "--yes", "--wait", "1s", *flags], [dice.randint(1, 4) if dice.random() < 0.5 else None]
    if left[0]:  # Killed just before or after one of its writes.

        def hook(action, done):
            if action in ("UpdateClusterConfig", "CreateAccessEntry", "AssociateAccessPolicy"):
                left[0] -= 1
                if left[0] == 0:
                    process.kill(), process.wait()
                    require(done, "cut off", 500)

        world.hook, process = hook, None
        process = world.start(*command, "--cluster", "prod", "--no-kubeconfig", "--output", "json")
        out, err = process.communicate()
        if process.returncode < 0 and (entries, mode) != (world.entries, world.mode):
            say("rescue: cut off before it printed the withdrawal", "aws eks d" in out + err, out + err)
        world.hook = lambda *_: None
    is_rerun = left[0] is not None and process.returncode < 0
    report = world.report(*command) if left[0] is None or is_rerun else json.loads(out or "null")
    if not report:
        return
    how = "rescue, rerun" if is_rerun else "rescue"
    by_eks = {arn for arn, _ in world.compute.values()} if mode == MAP else ()  # The switch gives these an entry.
    losses = {arn: gone for arn, gone in lost(before, world.everyones_rights()).items() if arn not in by_eks}
    say(f"{how}: someone loses access", not losses, (losses, report["result"]))
    if world.iam[target]["runs"] and target in world.entries and target not in entries:
        say(f"{how}: locks nodes out", world.entries[target]["type"] != "STANDARD" or not before[target], target)
    if report["result"] in ("rescued", "granted"):
        can_write = world.mode != API and world.rights(target) & {"EditPolicy@cluster", "edit@cluster"}
        say(f"{how}: succeeded, and made no admin", world.rights(target) == {"*"} or can_write, report)
    if report["result"] == "refused":
        say(f"{how}: refused, and wrote", (entries, mode) == (world.entries, world.mode), report)
    world.shell(report["withdraw"] or "")
    is_blind = bool(world.denied & {"DescribeAccessEntry", "ListAssociatedAccessPolicies"})
    cannot_know = (target in entries) + is_rerun + is_blind >= 2  # Whose the entry and its policy were.
    if (target != world.creator or mode != MAP) and not cannot_know:
        is_same = world.entries.get(target) == entries.get(target) or (mode == MAP and world.iam[target]["runs"])
        say(
            f"{how}: withdrawing does not restore",
            is_same,
            (entries.get(target), world.entries.get(target), report["withdraw"], world.denied),
        )


def main(first, count=None):
    checked, failed = collections.Counter(), collections.defaultdict(list)
    for seed in range(first, first + (count or 1)):

        def say(what, holds, detail, seed=seed):
            checked[what] += 1
            if not holds:
                failed[what].append(seed)
                count or print(f"MISMATCH {what}: {detail}")

        count or print(json.dumps({k: v for k, v in vars(generate(seed)[0]).items() if k != "hook"}, default=list))
        check_doctor(generate(seed)[0], say)
        check_migration(generate(seed)[0], say)
        check_plan(*generate(seed), say)
        check_gate(*generate(seed), say)
        check_list(*generate(seed), say)
        check_rescue(*generate(seed), say)
    for what, times in sorted(checked.items()) if count else []:
        print(f"{len(failed[what]):4} of {times:4}  {what}  {failed[what][:10] or ''}")
    count and print(f"{len({seed for seeds in failed.values() for seed in seeds})} of {count} worlds have a mismatch")
    return any(failed.values())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
