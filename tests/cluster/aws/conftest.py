import asyncio
import json

import pytest

from harness import maps
from harness.aws.cloud import running_cloud
from harness.install import AWS_PROVIDER, from_conda_forge
from harness.paths import TOOLS

from .watching import Watched


@pytest.fixture(scope="package")
def running(built, tmp_path_factory):
    with running_cloud(tmp_path_factory.mktemp("cloud")) as cloud:
        yield cloud


@pytest.fixture(scope="package")
def control_plane(running):
    return running.cluster


@pytest.fixture
def cloud(running, cluster):
    """The good map, whose two roles exist with a path each, and a node group."""
    running.reset()
    running.nodes = running.account.role("nodes", "/eks/")
    running.ops = running.account.assume(running.account.role("ops", "/team/"))
    running.eks.node_group("workers", running.nodes)
    running.write = lambda roles, **more: cluster.kubectl(
        "replace", "-f-", stdin=json.dumps({**maps.config_map(roles), "data": {"mapRoles": roles, **more}})
    )
    return running


@pytest.fixture
def watched(cloud, release):
    """The watcher has made one pass, and found no loss."""
    watched = Watched(cloud, release)
    assert watched.once(0) == []
    return watched


@pytest.fixture(scope="package")
def aws_provider():
    """The folder that holds it. Only slow tests may ask."""
    asyncio.run(from_conda_forge(AWS_PROVIDER, TOOLS / "aws"))
    return TOOLS / "aws"
