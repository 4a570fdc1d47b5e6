"""Named clusters, most of them from public reports. Each function returns whether the product did right.

GUARD=path/to/aws-auth-guard python3 situations.py [WORD...]    # those whose name holds a word; exits 1 on a failure
"""

import json
import re
import sys
import threading
import time

from world import (
    ADMIN,
    API,
    BOTH,
    EDIT,
    INSTANCE,
    MAP,
    NODE,
    OWN,
    SCRATCH,
    URL,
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


def sound(mode=BOTH):
    """Two admins, a managed node group and Karpenter's nodes: in the map and, where the mode allows, by entry."""
    w = World(mode)
    w.caller, w.ops = w.principal("ci"), w.principal("ops", "/team/")
    w.managed, w.karpenter = w.principal("nodes", runs="EC2_LINUX"), w.principal("karpenter", runs="EC2_LINUX")
    w.compute["main"], w.nodes = (w.managed, "EC2_LINUX"), [w.managed, w.karpenter]
    for arn in w.caller, w.ops:
        w.mapped(arn, "admin:{{SessionName}}", "system:masters")
        mode == MAP or w.entry(arn, policies={ADMIN: None})
    for arn in w.nodes:
        w.mapped(arn, INSTANCE, *NODE)
        mode == MAP or w.entry(arn, "EC2_LINUX")
    return w


def with_nodes(w, name, runs):
    w.nodes.append(arn := w.principal(name, runs=runs))
    return arn


def same(resource):
    return change(resource, resource)


def about(report, arn):
    return json.dumps([f for f in report["findings"] if arn.rsplit("/", 1)[1] in json.dumps(f)])


def said(result):
    return result.stdout + result.stderr


def emitted(w, *words):
    return w.run("migrate", "--emit", "aws-cli", *words).stdout


def tf_role(arn):
    path = arn[arn.index("/") : arn.rindex("/") + 1]
    kind = "aws_iam_role" if ":role/" in arn else "aws_iam_user"
    return kind, {"name": arn.rsplit("/", 1)[1], "arn": arn, "path": path}


def tf_group(name, arn):
    return "aws_eks_node_group", {"cluster_name": "prod", "node_group_name": name, "node_role_arn": arn}


def tf_map(w, *without):
    roles = "".join(
        f"- {json.dumps(item)}\n" for item in w.map["mapRoles"] if item["rolearn"] not in map(canonical, without)
    )
    return "kubernetes_config_map_v1_data", {
        "metadata": [{"name": "aws-auth", "namespace": "kube-system"}],
        "data": {"mapRoles": roles},
        "field_manager": "Terraform",
        "force": True,
    }


def gate(w, *changes, flags=(), approved=None):
    if approved is not None:
        (path := SCRATCH / "approvals.txt").write_text("".join(arn + "\n" for arn in approved))
        flags = (*flags, "--approvals", str(path))
    return w.run("plan", w.plan_file(*changes), "--live", "--aws", *flags)


def blocks(result, *words):
    return result.returncode == 1 and all(word in said(result) for word in words)


# doctor, migrate and rescue.


def resolve_a_sound_cluster_passes_in_every_mode():
    return all(sound(mode).run("doctor").returncode == 0 for mode in (MAP, BOTH, API))


def resolve_an_entry_left_by_a_deleted_node_group_is_no_error():
    w = sound(API)
    w.entry(gone := w.principal("old-nodes"), "EC2_LINUX")
    del w.iam[gone]
    return w.run("doctor").returncode == 0


def resolve_nodes_named_by_instance_id_need_no_policy():
    w = sound(API)
    w.entry(with_nodes(w, "by-id", "EC2"), "EC2")
    return w.run("doctor").returncode == 0


def resolve_auto_mode_nodes_need_their_policy():
    w = sound(API)
    w.auto_role = with_nodes(w, "auto", "AUTO")
    w.entry(w.auto_role, "EC2")
    return blocks(w.run("doctor"), "role/auto", "AmazonEKSAutoNodePolicy")


def resolve_hybrid_nodes_get_the_right_advice():
    w = sound(API)
    arn = with_nodes(w, "rack", "HYBRID_LINUX")
    advice = about(w.report("doctor"), arn)
    return "HYBRID_LINUX" in advice and "EC2_LINUX" not in advice


def resolve_doctor_does_not_pass_while_locked_out():
    w = sound(MAP)
    w.map["mapRoles"] = []
    result = w.run("doctor")
    return result.returncode != 0 and "rescue" in said(result)


def resolve_doctor_does_not_pass_on_expired_credentials():
    w = sound(API)
    w.hook = lambda action, _: require(
        "Access" not in action, "The security token has expired", 403, "ExpiredTokenException"
    )
    return w.run("doctor").returncode == 2


def resolve_throttling_leaves_nothing_unread():
    w, lock, times = sound(API), threading.Lock(), []
    for index in range(100):
        w.entry(w.principal(f"team{index}"), policies={VIEW: None})

    def ten_a_second(action, done):
        with lock:
            if "Access" in action and not done:
                require(
                    len(times) < 10 or time.monotonic() - times[-10] > 1, "Rate exceeded", 429, "ThrottlingException"
                )
                times.append(time.monotonic())

    w.hook = ten_a_second
    return "access_entries" not in w.report("doctor")["notChecked"]


def resolve_a_karpenter_role_with_node_proxier_is_not_fargate():
    w = sound()
    del w.entries[w.karpenter]
    w.map["mapRoles"][-1]["groups"].append("system:node-proxier")
    w.shell(emitted(w))
    return w.entries.get(w.karpenter, {}).get("type") == "EC2_LINUX"


def resolve_an_admin_by_a_system_group_stays_one():
    w = sound()
    w.mapped(arn := w.principal("sre"), "sre", "system:admins")
    w.bindings = [("cluster-admin", "Group", "system:admins", None)]
    w.shell(emitted(w))
    return arn in w.entries and w.rights(arn) == {"*"}


def resolve_emit_raises_an_existing_entry_only_when_asked():
    w = sound()
    w.entries[w.ops]["policies"] = {VIEW: None}
    w.shell(emitted(w))
    was_left = w.rights(w.ops) != {"*"}
    w.shell(emitted(w, "--raise", w.ops))
    return was_left and w.rights(w.ops) == {"*"}


def resolve_an_accepted_difference_does_not_hold_up_the_switch():
    w = sound()
    w.entries[w.ops]["policies"] = {VIEW: None}
    return w.run("migrate").returncode == 1 and w.run("migrate", "--accept", w.ops).returncode == 0


def resolve_a_refused_username_that_nothing_names_may_change():
    w = sound()
    w.mapped(w.principal("dev"), "{{SessionName}}", "dev")
    w.bindings = [("view", "Group", "dev", None)]
    w.shell(emitted(w))
    return w.run("migrate").returncode == 0


def resolve_terraform_labels_do_not_move():
    w = sound()

    def labels():
        text = w.run("migrate", "--emit", "terraform").stdout
        return dict(re.findall(r'resource "aws_eks_access_entry" "([^"]+)" \{[^}]*?principal_arn\s*= "([^"]+)"', text))

    w.mapped(w.principal("dev_a"), "one", "dev")
    first = labels()
    for name in "dev-a", "dev.a", "Dev@a":
        w.mapped(w.principal(name), "two", "dev")
        w.map["mapRoles"].insert(0, w.map["mapRoles"].pop())
    return bool(first) and first.items() <= labels().items()


def resolve_rescue_refuses_karpenters_role():
    w = sound(MAP)
    return w.run("rescue", "--yes", "--wait", "1s", "--principal", w.karpenter).returncode == 1 and w.mode == MAP


def resolve_rescue_makes_an_admin_of_a_map_editor_in_api_mode():
    w = sound(API)
    w.caller = w.principal("editor")
    w.entry(w.caller, policies={EDIT: None})
    w.run("rescue", "--yes")
    return w.rights(w.caller) == {"*"}


# plan.


def gate_a_change_of_nothing_passes():
    return all(gate(sound(mode), same(tf_cluster(mode))).returncode == 0 for mode in (MAP, BOTH, API))


def gate_the_last_admins_go_and_the_idle_map_still_lists_them():
    w = sound(API)
    both = [change(tf_policy(arn, ADMIN), None) for arn in (w.caller, w.ops)]
    return blocks(gate(w, same(tf_cluster(API)), *both, approved=[w.caller, w.ops]), "last_admin_lost")


def gate_one_of_two_admins_may_go_once_approved():
    w = sound(API)
    return gate(w, same(tf_cluster(API)), change(tf_policy(w.ops, ADMIN), None), approved=[w.ops]).returncode == 0


def gate_warn_mode_does_not_pass_a_destroyed_cluster():
    w = sound()
    w.guard_flags = ["--mode=warn"]
    return blocks(gate(w, change(tf_cluster(BOTH), None)))


def gate_a_move_is_not_a_loss():
    w = sound()
    return (
        gate(w, same(tf_cluster(BOTH)), change(tf_map(w), tf_map(w, w.karpenter, w.ops)), approved=[]).returncode == 0
    )


def gate_but_an_entry_in_the_same_plan_is_no_move():
    w = sound()
    del w.entries[w.karpenter]
    changes = change(tf_map(w), tf_map(w, w.karpenter)), change(None, tf_entry(w.karpenter, "EC2_LINUX"))
    return blocks(gate(w, same(tf_cluster(BOTH)), *changes, approved=[]), "role/karpenter")


def gate_a_node_role_is_made_over_an_entry_that_was_left():
    w = sound(API)
    w.entry(arn := w.principal("spot"), "EC2_LINUX")
    del w.iam[arn]
    return blocks(
        gate(w, same(tf_cluster(API)), change(None, tf_role(arn)), change(None, tf_group("spot", arn))), "role/spot"
    )


def gate_a_policy_with_no_entry():
    w = sound(API)
    return blocks(gate(w, same(tf_cluster(API)), change(None, tf_policy(w.principal("dev"), VIEW))), "role/dev")


def gate_a_new_admin_is_in_the_pull_request():
    w = sound(API)
    arn = w.principal("contractor")
    result = gate(
        w,
        same(tf_cluster(API)),
        change(None, tf_entry(arn)),
        change(None, tf_policy(arn, ADMIN)),
        flags=["--output", "markdown"],
    )
    return result.returncode == 0 and arn in result.stdout


def gate_a_pinned_principal_with_a_path_loses_its_entry():
    w = sound(API)
    w.entry(arn := w.principal("argo", "/gitops/"), groups=["deployers"])
    change_it = change(tf_entry(arn, **w.entries[arn]), None)
    return blocks(gate(w, same(tf_cluster(API)), change_it, flags=["--protect", arn]), "argo")


# A loss that is seen blocks, until a person names it.


def destroyed(w, arn):
    """The role with its entry and policies."""
    entry = w.entries[arn]
    return [
        change(one, None)
        for one in (
            tf_role(arn),
            tf_entry(arn, **entry),
            *(tf_policy(arn, *policy) for policy in entry["policies"].items()),
        )
    ]


def stop_an_admin_by_entry_needs_approval():
    w = sound(API)
    return blocks(gate(w, same(tf_cluster(API)), change(tf_policy(w.ops, ADMIN), None)), "role/team/ops")


def stop_destroying_a_role_that_nodes_use_approves_nothing():
    w = sound(API)
    changes = same(tf_cluster(API)), *destroyed(w, w.karpenter)
    return (
        blocks(gate(w, *changes, approved=[]), "role/karpenter")
        and gate(w, *changes, approved=[w.karpenter]).returncode == 0
    )


def stop_destroying_a_pinned_role_approves_nothing():
    w = sound(API)
    w.entry(arn := w.principal("break-glass"), policies={ADMIN: None})
    return blocks(
        gate(w, same(tf_cluster(API)), *destroyed(w, arn), approved=[], flags=["--protect", arn]), "break-glass"
    )


def stop_but_a_role_that_no_node_uses_may_go():
    w = sound(API)
    w.entry(arn := w.principal("idle", runs="EC2_LINUX"), "EC2_LINUX")
    return gate(w, same(tf_cluster(API)), *destroyed(w, arn)).returncode == 0


def stop_the_installed_warn_mode_softens_nothing():
    w = sound(MAP)
    w.guard_flags, write = ["--mode=warn"], change(tf_map(w), tf_map(w, w.karpenter))
    return blocks(gate(w, write), "role/karpenter") and gate(w, write, flags=["--mode", "warn"]).returncode == 0


def stop_a_shared_role_loses_its_node_group_in_api_mode():
    w = sound(API)
    w.compute["other"] = w.karpenter, "EC2_LINUX"
    w.running = lambda index, arn: (
        lambda node, request: ({**node, "metadata": {**node["metadata"], "labels": {}}}, request)
    )(*World.running(w, index, arn))
    return blocks(gate(w, same(tf_cluster(API)), change(tf_group("other", w.karpenter), None)), "role/karpenter")


def stop_a_linux_group_whose_role_has_a_windows_entry():
    w = sound(API)
    w.entry(arn := w.principal("mixed"), "EC2_WINDOWS")
    kind, values = tf_group("linux", arn)
    group = change(None, (kind, {**values, "ami_type": "AL2023_x86_64_STANDARD"}))
    return blocks(gate(w, same(tf_cluster(API)), group), "role/mixed", "EC2_WINDOWS")


def stop_a_plan_for_another_cluster():
    w, name = sound(), f"arn:aws:eks:eu-west-1:{OWN}:cluster/prod"
    (config := SCRATCH / "kubeconfig").write_text(
        json.dumps(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": name,
                "users": [{"name": name, "user": {"token": "x"}}],
                "clusters": [{"name": name, "cluster": {"server": URL}}],
                "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            }
        )
    )
    w.map["mapRoles"] = []
    other = [(type, {**values, "name": "payments"}) for type, values in map(tf_cluster, (BOTH, API))]
    process = w.start("plan", w.plan_file(change(*other)), "--live", KUBECONFIG=str(config))
    return "payments" in "".join(process.communicate()) and process.returncode == 2


def only(*arns):
    return [word for arn in arns for word in ("--allowed-admin", arn)]


def allowed_a_listed_admin_may_come_and_no_other():
    w = sound(API)
    arn = w.principal("contractor")
    grant = same(tf_cluster(API)), change(None, tf_entry(arn)), change(None, tf_policy(arn, ADMIN))
    return (
        blocks(gate(w, *grant, flags=only(w.caller, w.ops), approved=[arn]), "admin_not_allowed", "role/contractor")
        and gate(w, *grant, flags=only(w.caller, w.ops, arn)).returncode == 0
    )


def allowed_an_entry_joins_a_group_that_is_bound():
    w = sound(API)
    w.bindings = [("cluster-admin", "Group", "sre", None)]
    grant = change(None, tf_entry(w.principal("intern"), kubernetesGroups=["sre"]))
    return blocks(
        gate(w, same(tf_cluster(API)), grant, flags=only(w.caller, w.ops)), "admin_not_allowed", "role/intern"
    )


def allowed_doctor_names_one_who_is_there_already_and_other_changes_pass():
    w = sound(API)
    return (
        blocks(w.run("doctor", *only(w.caller)), "admin_not_allowed", "role/team/ops")
        and gate(w, same(tf_cluster(API)), flags=only(w.caller)).returncode == 0
    )


def allowed_the_list_never_stops_a_rescue():
    w = sound(API)
    w.caller = w.principal("oncall")
    w.guard_flags = [f"--allowed-admin={w.ops}"]
    result = w.run("rescue", "--yes", *only(w.ops))
    return w.rights(w.caller) == {"*"} and "role/oncall" in said(result)


def main(functions, words):
    chosen = {
        name: one
        for name, one in functions.items()
        if name.startswith(("resolve_", "gate_", "stop_", "allowed_")) and (not words or any(w in name for w in words))
    }
    failed = []
    for name, situation in chosen.items():
        try:
            holds, why = situation(), ""
        except (Refusal, KeyError, TypeError) as error:
            holds, why = False, f" ({error!r})"
        print("ok  " if holds else "FAIL", name.replace("_", " ") + why)
        failed += [name] * (not holds)
    print(f"{len(chosen) - len(failed)} of {len(chosen)} hold")
    return bool(failed) or not chosen


if __name__ == "__main__":
    sys.exit(main(globals(), sys.argv[1:]))
