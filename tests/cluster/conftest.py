import json
import shutil

import pytest
from support import WITH_SRE

from harness import maps
from harness.control_plane import AWS_AUTH, ControlPlane
from harness.objects import LABEL
from harness.paths import ROOT
from harness.processes import run, wait_for
from harness.release import NAME, Release


@pytest.fixture(scope="session")
def built():
    assert shutil.which("kube-apiserver"), "run these through scripts/test, which installs the tools"
    # This builds the binary too. `cargo build` would choose other features, and build most crates again.
    run("cargo", "test", "--no-run", "--test=binary", "--locked", cwd=ROOT, seconds=3600)


@pytest.fixture(scope="session")
def control_plane(built, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as control_plane:
        yield control_plane


@pytest.fixture
def cluster(control_plane):
    """Holds a good map, and no guard."""
    control_plane.kubectl("apply", "-f-", stdin=json.dumps(maps.config_map(maps.GOOD)))
    yield control_plane
    control_plane.kubectl("delete", "--raw", "/api/v1/namespaces/kube-system/events")
    # The API server takes a moment to hear that the webhook has gone.
    wait_for("the map to go", lambda: control_plane.request("DELETE", AWS_AUTH).status in (200, 404))


@pytest.fixture
def make_release(cluster):
    releases = []

    def make(namespace=NAME):
        releases.append(Release(cluster, namespace))
        return releases[-1]

    yield make
    for release in releases:
        release.uninstall()
        for kind in ("awsauthrecords", "awsauthchanges", "awsauthversions", "awsauthstates"):
            cluster.request("DELETE", f"/apis/aws-auth-guard.io/v1/namespaces/{release.namespace}/{kind}")
        cluster.request("DELETE", f"/api/v1/namespaces/{release.namespace}/secrets/aws-auth-guard-ca")


@pytest.fixture
def release(make_release):
    """Not installed yet."""
    return make_release()


@pytest.fixture
def guard(release):
    """The chart with its default values, and two ready replicas."""
    release.install().wait_for_status(None)
    return release


@pytest.fixture
def apply(cluster):
    """Request it before a release, so that the objects go after the webhook."""
    cluster.write_roles(WITH_SRE)
    yield lambda *objects, check=True: cluster.kubectl(
        "apply", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}), check=check
    )
    remove = ["delete", "clusterrolebindings,clusterroles", "-l", LABEL]
    wait_for("the objects to go", lambda: cluster.kubectl(*remove, check=False).returncode == 0)
