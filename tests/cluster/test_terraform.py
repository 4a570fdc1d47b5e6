"""Real applies against the guard. Each first asks `plan`, and checks that it foresaw the webhook's verdict."""

import json

import pytest
from support import NODES, overrides, printed_command, refused

from harness import maps
from harness.processes import Daemon, run
from harness.terraform import PROVIDER, Terraform

METADATA = 'metadata {\n name = "aws-auth"\n namespace = "kube-system"\n}'
KUBECTL_PROVIDER = """
terraform {
  required_providers {
    kubectl = { source = "registry.terraform.io/hashicorp/kubectl" }
  }
}
variable "kubeconfig" {}
# Left to its defaults, this provider ignores the environment's kubeconfig and calls localhost.
provider "kubectl" {
  load_config_file = true
  config_path      = var.kubeconfig
}
"""


def whole(roles, kind="kubernetes_config_map_v1"):
    return f'resource "{kind}" "base" {{\n{METADATA}\n data = {{ mapRoles = {json.dumps(roles)} }}\n}}\n'


def data(roles, extra=""):
    value = roles if roles.startswith("format(") else json.dumps(roles)
    body = f"{METADATA}\n force = true\n data = {{ mapRoles = {value} }}\n{extra}"
    return f'resource "kubernetes_config_map_v1_data" "addon" {{\n{body}\n}}\n'


def annotations(field_manager):
    return f"""
resource "kubernetes_annotations" "approval" {{
  api_version   = "v1"
  kind          = "ConfigMap"
  field_manager = "{field_manager}"
  {METADATA}
  annotations = {{ "{maps.ALLOW_REMOVAL}" = "{NODES}" }}
}}
"""


def manifest(roles):
    return f'resource "kubernetes_manifest" "map" {{\n manifest = {json.dumps(maps.config_map(roles))}\n}}\n'


def kubectl_manifest(roles):
    return f'resource "kubectl_manifest" "map" {{\n yaml_body = {json.dumps(json.dumps(maps.config_map(roles)))}\n}}\n'


class Workspace:
    def __init__(self, program, folder, guard, provider=PROVIDER):
        self.guard, self.folder = guard, folder
        kubeconfig = str(guard.cluster.kubeconfig)
        self.terraform = Terraform(
            program, folder, {"KUBE_CONFIG_PATH": kubeconfig, "TF_VAR_kubeconfig": kubeconfig}, provider
        )

    def plan(self, configuration, with_live_map=False, flags=()):
        (self.folder / "plan.json").write_text(self.terraform.plan(configuration))
        (self.folder / "live.json").write_text(json.dumps(self.guard.cluster.stored()))
        report = self.guard.report(
            "plan", self.folder / "plan.json", *(["--aws-auth", self.folder / "live.json"] * with_live_map), *flags
        )
        self.kinds = {finding["kind"]: finding["severity"] for finding in report["findings"]}
        return report

    def passes(self, configuration, settles=True, **options):
        report = self.plan(configuration, **options)
        assert report["passed"], report
        self.terraform.apply()
        if settles:
            assert self.terraform.run("plan", "-detailed-exitcode", check=False).returncode == 0, (
                "the next plan is empty"
            )

    def is_refused(self, configuration, reason="node_access_lost", **options):
        report = self.plan(configuration, **options)
        with refused(self.guard, reason):
            result = self.terraform.apply(check=False)
        assert result.returncode == 1 and not report["passed"]
        foreseen = [loss["arn"] for finding in report["findings"] for loss in finding["losses"]]
        assert foreseen and all(arn in result.stderr for arn in foreseen), result.stderr
        return result.stderr


@pytest.fixture(params=["terraform", pytest.param("tofu", marks=pytest.mark.slow)])
def program(request):
    return request.param


@pytest.fixture
def workspace(program, tmp_path, guard):
    return Workspace(program, tmp_path, guard)


@pytest.fixture
def no_map(cluster):
    cluster.kubectl("delete", "cm", "aws-auth", "-n", "kube-system")


def test_two_owners_cannot_revert_each_other(no_map, workspace):
    base = whole(maps.node("nodes"))
    both = base + data(maps.node("nodes") + maps.admin("gmsa"), "depends_on = [kubernetes_config_map_v1.base]")
    workspace.passes(both, settles=False)
    assert workspace.kinds == {"two_owners": "warning"}
    error = workspace.is_refused(both, "admin_access_lost")
    assert workspace.kinds["two_owners"] == "blocked"
    assert '"HashiCorp"' in error and '"Terraform"' in error, error


def test_the_life_of_a_data_resource(workspace, cluster):
    workspace.plan(data(maps.NO_NODES))
    assert workspace.kinds == {"live_map_not_known": "blocked"}
    workspace.is_refused(data(maps.NO_NODES), with_live_map=True)
    workspace.passes(data(maps.GOOD + maps.node("spot-1")), with_live_map=True)
    workspace.passes(data(maps.GOOD + maps.node("spot-1") + maps.node("spot-2")))
    assert workspace.kinds == {}
    workspace.is_refused(data(maps.NO_NODES + maps.node("spot-3")))
    cluster.shell(printed_command(workspace.is_refused("")))
    workspace.plan("", with_live_map=True)
    assert workspace.kinds == {"last_admin_lost": "blocked", "write_allowed": "warning"}
    workspace.terraform.apply()
    assert "data" not in cluster.stored()


def test_unknown_content_is_left_to_the_webhook_and_forgetting_is_harmless(workspace, guard, cluster):
    workspace.passes(data(maps.GOOD + maps.node("spot")), with_live_map=True)
    unknown = data(f'format("%s#%s", {json.dumps(maps.NO_NODES)}, terraform_data.role.id)')
    report = workspace.plan(unknown + 'resource "terraform_data" "role" {}')
    assert report["passed"] and workspace.kinds == {"known_after_apply": "warning"}
    with refused(guard):
        workspace.terraform.apply(check=False)
    workspace.passes("removed {\n from = kubernetes_config_map_v1_data.addon\n lifecycle { destroy = false }\n}")
    assert workspace.kinds == {} and NODES in cluster.stored()["data"]["mapRoles"]


def test_the_annotations_recipe_needs_a_field_manager_of_its_own(workspace, cluster):
    workspace.passes(data(maps.GOOD + maps.viewer("dev")), with_live_map=True)
    after_approval = "depends_on = [kubernetes_annotations.approval]"
    workspace.is_refused(annotations("Terraform") + data(maps.NO_NODES, after_approval), "admin_access_lost")
    assert workspace.kinds["two_owners"] == "blocked"
    workspace.passes(annotations("aws-auth-approval") + data(maps.NO_NODES, after_approval))
    workspace.passes(data(maps.NO_NODES))
    assert cluster.stored()["data"] == {"mapRoles": maps.NO_NODES}


def test_a_config_map_resource_may_strip_the_override_that_it_needs(no_map, workspace, cluster):
    workspace.passes(whole(maps.GOOD, "kubernetes_config_map"))
    cluster.shell(printed_command(workspace.is_refused(whole(maps.NO_NODES, "kubernetes_config_map"))))
    workspace.passes(whole(maps.NO_NODES, "kubernetes_config_map"))
    assert not cluster.stored()["metadata"].get("annotations")
    workspace.is_refused("", "admin_access_lost")


@pytest.mark.parametrize(
    ("resource", "provider"),
    [(manifest, PROVIDER), (kubectl_manifest, KUBECTL_PROVIDER)],
    ids=["kubernetes", "kubectl"],
)
def test_manifest_resources(no_map, guard, tmp_path, resource, provider):
    workspace = Workspace("terraform", tmp_path, guard, provider)
    # kubectl_manifest would overwrite a map that exists, so the gate has to see that there is none.
    workspace.passes(resource(maps.GOOD), flags=["--live"])
    workspace.passes(resource(maps.GOOD + maps.node("spot")))
    assert workspace.kinds == {}
    workspace.is_refused("")
    workspace.is_refused(resource(maps.NO_NODES))


def allow_and_apply(workspace, configuration, approvals):
    """The documented recipe."""
    (workspace.folder / "plan.json").write_text(workspace.terraform.plan(configuration))
    (workspace.folder / "approvals.txt").write_text(approvals)
    recipe = ["allow", "--plan", "plan.json", "--approvals", "approvals.txt", "--", workspace.terraform.program]
    command = [workspace.guard.binary, *recipe, "apply", "plan.out"]
    return command, {**workspace.terraform.env, **workspace.guard.cluster.env}


def retire(workspace, configuration, approvals):
    command, env = allow_and_apply(workspace, configuration, approvals)
    return run(*command, env=env, cwd=workspace.folder, check=False)


def provisioner(command):
    body = f'provisioner "local-exec" {{ command = {json.dumps(command)} }}'
    return f'resource "terraform_data" "step" {{\n{body}\n}}\n'


def test_one_command_retires_a_node_role_and_leaves_no_approval(workspace, cluster, tmp_path):
    spot, after_step = maps.ROLE + "spot", "depends_on = [terraform_data.step]"
    workspace.passes(data(maps.GOOD + maps.node("spot")), with_live_map=True)
    before = cluster.stored()
    blocked = retire(workspace, data(maps.GOOD), NODES)
    assert blocked.returncode == 1 and spot in blocked.stdout and cluster.stored() == before

    approvals = f"{spot}\n{NODES} # a line that is not needed arms nothing\n"
    failed = retire(workspace, provisioner("exit 1") + data(maps.GOOD, after_step), approvals)
    assert failed.returncode == 1 and "local-exec" in failed.stderr and overrides(cluster) == {}

    slow = provisioner("touch started; exec sleep 300") + data(maps.GOOD, after_step)
    command, env = allow_and_apply(workspace, slow, approvals)
    with Daemon(["env", "-C", tmp_path, *command], tmp_path / "log", env) as running:
        running.wait_for("the apply", (tmp_path / "started").exists)
        assert overrides(cluster)[maps.ALLOW_REMOVAL] == spot
        running.process.terminate()
        assert running.process.wait(60) != 0
    assert running.log.read_text().count("Interrupt received") == 1 and "Two interrupts" not in running.log.read_text()
    assert overrides(cluster) == {} and cluster.stored()["data"] == before["data"]

    done = retire(workspace, data(maps.GOOD), approvals)
    assert done.returncode == 0 and "Apply complete" in done.stdout, done
    assert overrides(cluster) == {} and cluster.stored()["data"] == {"mapRoles": maps.GOOD}


def test_the_one_command_works_with_unknown_content_and_a_whole_map(no_map, guard, tmp_path, cluster):
    workspace = Workspace("terraform", tmp_path, guard)
    workspace.passes(whole(maps.GOOD + maps.node("a") + maps.node("b")))
    assert retire(workspace, whole(maps.GOOD + maps.node("b")), maps.ROLE + "a").returncode == 0
    unknown = whole("@").replace('"@"', f'format("%s#%s", {json.dumps(maps.GOOD)}, terraform_data.role.id)')
    assert retire(workspace, unknown + 'resource "terraform_data" "role" {}', maps.ROLE + "b").returncode == 0
    assert overrides(cluster) == {} and maps.ROLE + "b" not in cluster.stored()["data"]["mapRoles"]


def test_a_leftover_end_does_not_void_an_approval_in_code(guard, tmp_path, cluster):
    workspace = Workspace("terraform", tmp_path, guard)
    workspace.passes(data(maps.GOOD + maps.viewer("dev")), with_live_map=True)
    cluster.write_roles(maps.GOOD + maps.viewer("dev"), {maps.ALLOW_UNTIL: "2020-01-01T00:00:00Z"})
    after_approval = "depends_on = [kubernetes_annotations.approval]"
    workspace.passes(annotations("aws-auth-approval") + data(maps.NO_NODES, after_approval), with_live_map=True)


def test_plan_live_sees_who_owns_the_data_and_who_is_bound(guard, tmp_path, cluster):
    workspace = Workspace("terraform", tmp_path, guard)
    roles = maps.GOOD + maps.entry("sre", "sre", "sre")
    elsewhere = ["apply", "--server-side", "--force-conflicts", "--field-manager=Terraform", "-f-"]
    cluster.kubectl(*elsewhere, stdin=json.dumps(maps.config_map(roles)))
    labels = f'api_version = "v1"\nkind = "ConfigMap"\n{METADATA}\nlabels = {{ a = "b" }}'
    workspace.plan(f'resource "kubernetes_labels" "team" {{\n{labels}\n}}')
    live = guard.report("plan", tmp_path / "plan.json", "--live")
    assert (live["passed"], live["notChecked"][0]) == (False, "access_entries")
    with refused(guard):
        workspace.terraform.apply(check=False)

    binding = """resource "kubernetes_cluster_role_binding_v1" "sre" {
      metadata { name = "sre-by-terraform" }
      role_ref {
        api_group = "rbac.authorization.k8s.io"
        kind      = "ClusterRole"
        name      = "cluster-admin"
      }
      subject {
        kind = "Group"
        name = "sre"
      }
    }"""
    workspace.passes(binding, settles=False)
    workspace.plan("")
    [finding] = guard.report("plan", tmp_path / "plan.json", "--live")["findings"]
    assert (finding["kind"], finding["losses"][0]["arn"]) == ("admin_binding_lost", maps.ROLE + "sre")
    assert "role/sre" in workspace.terraform.apply(check=False).stderr
    guard.command("allow", maps.ROLE + "sre")
    workspace.plan("")
    workspace.terraform.apply()
