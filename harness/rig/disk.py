"""A node's kernel, initrd and disk, from unpacked Debian packages and the pinned kubelet."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.paths import CONDA, TOOLS
from harness.processes import Argument, run

GUEST = Path(__file__).parent / "guest"
UNPACKED = TOOLS / "rig"
HOST_PACKAGES = {"qemu-system-x86_64": "qemu-system-x86", "mke2fs": "e2fsprogs", "ip": "iproute2", "buildah": "buildah"}
GUEST_PACKAGES = ["containerd", "runc", "containernetworking-plugins", "iptables", "conntrack", "iproute2"]
GUEST_PACKAGES += ["busybox-static", "kmod", "mount", "util-linux"]


@dataclass
class Machine:
    kernel: Path
    initrd: Path
    disk: Path


def fetch() -> None:
    """The only step that needs the network."""
    missing = [package for program, package in HOST_PACKAGES.items() if not shutil.which(program)]
    if not missing and UNPACKED.exists():
        return
    _apt("update")
    _apt("install", "--yes", "--no-install-recommends", *missing)
    if not UNPACKED.exists():
        with tempfile.TemporaryDirectory(dir=TOOLS) as folder:
            _unpack(Path(folder)).rename(UNPACKED)


def _apt(*arguments: str, cwd: Path | None = None) -> str:
    # Not through run(), which drops the user's proxy.
    return subprocess.run(["apt-get", *arguments], cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def _unpack(folder: Path) -> Path:
    def needed(*packages: str) -> list[str]:
        plan = _apt("install", "--simulate", "--no-install-recommends", *as_if_bare, *packages)
        return [line.split()[1] for line in plan.splitlines() if line.startswith("Inst ")]

    (folder / "status").touch()
    as_if_bare, root = ["-o", f"Dir::State::status={folder / 'status'}"], folder / "root"
    kernel = [name for name in needed("linux-image-cloud-amd64") if name.startswith("linux-image-")]
    _apt("download", "-o", "APT::Sandbox::User=root", *as_if_bare, *needed(*GUEST_PACKAGES), *kernel, cwd=folder)
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", package, root)
    [modules] = root.glob("lib/modules/*")
    (folder / "depmod").symlink_to(root / "bin/kmod")
    run(folder / "depmod", "--basedir", root, modules.name)
    for name in ("iptables", "ip6tables"):
        for suffix in ("", "-save", "-restore"):
            (root / f"usr/sbin/{name}{suffix}").symlink_to("xtables-nft-multi")
    return root


def build(folder: Path, cluster_ca: Path, images: list[Path]) -> Machine:
    root = folder / "root"
    run("cp", "--archive", UNPACKED, root)
    (root / "images").mkdir()
    for number, image in enumerate([_pause_image(folder), *images]):
        shutil.copy(image, root / f"images/{number}.tar")
    copies = {GUEST / "init": "init", cluster_ca: "etc/cluster.crt"}
    copies |= {GUEST / name: "etc" for name in ("containerd.toml", "kubelet.yaml")}
    copies |= {CONDA / "bin" / name: "usr/bin" for name in ("kubelet", "kube-proxy")}
    for source, place in copies.items():
        shutil.copy(source, root / place)
    settings = {"passwd": "root:x:0:0::/:/bin/sh", "group": "root:x:0:", "hosts": "127.0.0.1 localhost"}
    for name, line in {**settings, "resolv.conf": "", "machine-id": "0" * 31 + "1"}.items():
        (root / "etc" / name).write_text(line + "\n")
    run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk.img", "3G")
    shutil.rmtree(root)
    return Machine(next(UNPACKED.glob("boot/vmlinuz-*")), _initrd(folder), folder / "disk.img")


def _pause_image(folder: Path) -> Path:
    def buildah(*arguments: Argument) -> str:
        storage = [f"--root={folder}/storage", f"--runroot={folder}/run", "--storage-driver=vfs"]
        return run("buildah", *storage, *arguments).stdout.strip()

    container = buildah("from", "scratch")
    buildah("copy", container, UNPACKED / "bin/busybox", "/sleep")
    buildah("config", "--user=65535", '--entrypoint=["/sleep", "365d"]', container)
    buildah("commit", container, f"oci-archive:{folder}/pause.tar:rig.test/pause:1")
    return folder / "pause.tar"


def _initrd(folder: Path) -> Path:
    root = folder / "initrd"
    [modules] = UNPACKED.glob("lib/modules/*")
    for source in [UNPACKED / "bin/busybox", modules / "modules.dep", *modules.rglob("virtio*.ko")]:
        place = root / source.relative_to(UNPACKED)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, place)
    shutil.copy(GUEST / "early-init", root / "init")
    (root / "dev").mkdir()
    (root / "disk").mkdir()
    run("sh", "-c", "find . | bin/busybox cpio -o -H newc >../initrd.cpio", cwd=root)
    return folder / "initrd.cpio"
