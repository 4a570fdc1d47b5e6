"""A caller that is not the API server: any pod that can reach the guard's port."""

import contextlib
import json
import re

from harness import maps
from harness.control_plane import ControlPlane
from harness.guard import post, unverified_connection
from harness.release import webhook_paths

GUESSES = ["/", "/validate", "/validate/", "/validate/" + "0" * 32]
# The whole answer, which says nothing about the cluster.
TURNED_AWAY = (404, b"aws-auth-guard: not found\n")


def forge(port: int, path: str, host: str = "127.0.0.1") -> tuple[int, bytes]:
    """Sends a made-up review, in which the nodes lose their role. Believing it would leave a record."""
    review = maps.review(maps.config_map(maps.GOOD), maps.config_map(maps.NO_NODES))
    with contextlib.closing(unverified_connection(port, host)) as connection:
        return post(connection, json.dumps(review).encode(), path)


def are_paths_secret(cluster: ControlPlane) -> bool:
    """Whether each webhook has a random path, and no two share one."""
    paths = webhook_paths(cluster)
    return len(set(paths)) == len(paths) and all(re.fullmatch("/validate/[0-9a-f]{32}", path) for path in paths)
