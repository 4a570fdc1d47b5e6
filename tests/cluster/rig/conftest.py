import json
import tarfile

import pytest

from harness import maps
from harness.paths import DEBUG_BINARY, ROOT, TOOLS
from harness.processes import run, wait_for
from harness.release import NAME
from harness.rig.cluster import running_rig
from harness.rig.pods import Deployed

REPOSITORY, FIRST_RELEASE = "rig.test/aws-auth-guard", "513f729"
BUILD_SECONDS = 3600


@pytest.fixture(scope="package")
def dist(built, tmp_path_factory):
    """The real image. The CLI is the debug build, which saves ten minutes."""
    folder = tmp_path_factory.mktemp("dist")
    env = {"RELEASE_FOLDER": str(folder), "RELEASE_REPOSITORY": REPOSITORY, "RELEASE_BINARY": str(DEBUG_BINARY)}
    run(
        ROOT / "scripts/release",
        "cli",
        "image",
        "chart",
        "manifests",
        "sbom",
        "checksums",
        env=env,
        seconds=BUILD_SECONDS,
    )
    return folder


@pytest.fixture(scope="package")
def chart(dist):
    [chart] = dist.glob("*.tgz")
    return chart


@pytest.fixture(scope="package")
def cli(dist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        archive.extractall(folder)
    return next(folder.glob(f"*/{NAME}"))


def first_releases_image(folder):
    archive = TOOLS / f"image-{FIRST_RELEASE}.oci.tar"
    if not archive.exists():
        run("bash", "-o", "pipefail", "-c", f'git archive {FIRST_RELEASE} | tar -xC "$0"', folder, cwd=ROOT)
        run(ROOT / "scripts/build-image", archive, f"{REPOSITORY}:{FIRST_RELEASE}", folder, seconds=BUILD_SECONDS)
    return archive


@pytest.fixture(scope="package")
def rig(dist, request, tmp_path_factory):
    images = list(dist.glob("*.oci.tar"))
    if any("first_release" in test.name and test.get_closest_marker("rig") for test in request.session.items):
        images.append(first_releases_image(tmp_path_factory.mktemp("source")))
    with running_rig(tmp_path_factory.mktemp("rig"), images) as rig:
        rig.cluster.kubectl("create", "namespace", NAME)
        yield rig


@pytest.fixture
def guard(rig, cli):
    """Not installed yet. Its namespace admits only restricted pods, and the map is good."""
    rig.cluster.kubectl("label", "namespace", NAME, "--overwrite", "pod-security.kubernetes.io/enforce=restricted")
    good = json.dumps(maps.config_map(maps.GOOD))
    wait_for("the map", lambda: rig.cluster.kubectl("apply", "-f-", stdin=good, check=False).returncode == 0)
    rig.cluster.write_roles(maps.GOOD)
    guard = Deployed(rig, cli)
    yield guard
    guard.remove()
