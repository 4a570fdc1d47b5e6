"""Installs the pinned tools into .tools/, without root."""

import asyncio
import filecmp
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.paths import CONDA, ROOT, TOOLS

PINNED = [
    "actionlint==1.7.12",
    "cargo-deny==0.19.0",
    "etcd==3.4.16",
    "kubernetes-client==1.34.3",
    "kubernetes-helm==4.2.0",
    "kubernetes-server==1.34.3",
    "opa==1.17.0",
    "openssl=3",
    "opentofu==1.11.5",
    "prometheus==2.34.0",
    "shellcheck==0.11.0",
    "syft==1.44.0",
    "terraform==1.15.5",
    "terraform-provider-kubectl==2.1.3",
    "terraform-provider-kubernetes==3.1.0",
]
# 300 MB, so only the slow tests and harness/aws_plans.py fetch it.
AWS_PROVIDER = ["terraform-provider-aws==6.46.0", "terraform-provider-kubernetes==3.1.0"]
NODE = TOOLS / "node"


async def from_conda_forge(specs: list[str], prefix: Path) -> None:
    stamp = prefix / "pinned.txt"
    if stamp.exists() and stamp.read_text().split() == specs:
        return
    import rattler

    print(f"Installing {len(specs)} packages from conda-forge into {prefix.name}/", file=sys.stderr)
    gateway = rattler.Gateway(cache_dir=TOOLS / "cache")
    records = await rattler.solve(
        ["conda-forge"], specs, gateway=gateway, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, cache_dir=TOOLS / "cache", show_progress=False)
    stamp.write_text("\n".join(specs))


def promtool_from_debian() -> None:
    """conda-forge's Prometheus comes without it."""
    if shutil.which("promtool"):
        return
    if not shutil.which("apt-get"):
        sys.exit("promtool is not on PATH; it comes with Prometheus")
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "partial").mkdir()
        Path(folder).chmod(0o755)  # for apt's own user, when root runs this
        apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder}", "-o", f"Dir::Cache={folder}"]
        subprocess.run([*apt, "update"], check=True)
        # Later Debian releases ship it as a package of its own.
        if subprocess.run([*apt, "download", "promtool"], cwd=folder, capture_output=True).returncode != 0:
            subprocess.run([*apt, "download", "prometheus"], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "--extract", next(Path(folder).glob("*.deb")), folder + "/package"], check=True)
        shutil.copy(Path(folder) / "package/usr/bin/promtool", CONDA / "bin")


def from_npm(name: str) -> Path:
    """Node.js and what harness/NAME/package-lock.json pins, with no package's scripts run. Gives the NODE_PATH."""
    asyncio.run(from_conda_forge(["nodejs==22.22.3"], NODE))
    source, target = ROOT / "harness" / name, TOOLS / name
    stamp = target / "installed.json"
    if stamp.exists() and filecmp.cmp(source / "package-lock.json", stamp, shallow=False):
        return target / "node_modules"
    print(f"Installing packages from npm into {name}/", file=sys.stderr)
    target.mkdir(exist_ok=True)
    for file in ("package.json", "package-lock.json"):
        shutil.copy(source / file, target)
    command = [str(NODE / "bin/npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
    env = {**os.environ, "PATH": f"{NODE / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([*command, "--cache", str(TOOLS / "cache/npm")], cwd=target, env=env, check=True)
    shutil.copy(source / "package-lock.json", stamp)
    return target / "node_modules"


if __name__ == "__main__":
    asyncio.run(from_conda_forge(PINNED, CONDA))
    if "promtool" in sys.argv:
        promtool_from_debian()
    for name in ("cdk", "iam"):
        if name in sys.argv:
            from_npm(name)
