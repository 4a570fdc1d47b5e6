"""Real Terraform or OpenTofu, with providers from a local folder."""

from collections.abc import Mapping
from pathlib import Path

from harness.paths import CONDA
from harness.processes import Completed, run

PROVIDER = """
terraform {
  required_providers {
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes" }
  }
}
provider "kubernetes" {}
"""


class Terraform:
    def __init__(
        self, program: str, folder: Path, env: Mapping[str, str], provider: str = PROVIDER, mirror: Path = CONDA
    ) -> None:
        self.program, self.folder = program, folder
        settings = folder / "cli.tfrc"
        settings.write_text(
            f'provider_installation {{\n  filesystem_mirror {{\n    path = "{mirror}/plugins"\n  }}\n}}\n'
        )
        self.env = {**env, "TF_CLI_CONFIG_FILE": str(settings), "CHECKPOINT_DISABLE": "1", "TF_IN_AUTOMATION": "1"}
        (folder / "provider.tf").write_text(provider)
        self.run("init")

    def run(self, verb: str, *arguments: str, check: bool = True) -> Completed:
        return run(self.program, verb, "-no-color", *arguments, env=self.env, cwd=self.folder, check=check)

    def plan(self, configuration: str, *arguments: str) -> str:
        """The plan as JSON. `apply` then carries out this very plan."""
        (self.folder / "main.tf").write_text(configuration)
        self.run("plan", "-out=plan.out", *arguments)
        return self.run("show", "-json", "plan.out").stdout

    def apply(self, check: bool = True) -> Completed:
        return self.run("apply", "plan.out", check=check)
