"""Checks a built image: `python -m harness.image IMAGE BUILDAH...`."""

import json
import os
import sys
import tempfile
from pathlib import Path

from harness import maps
from harness.guard import Guard, post, unverified_connection
from harness.processes import run

MAX_BYTES = 20_000_000


def main(image: str, *buildah: str) -> None:
    config = json.loads(run(*buildah, "inspect", "--type=image", image).stdout)["OCIv1"]["config"]
    container = run(*buildah, "from", "--pull-never", image).stdout.strip()
    files = [path for path in Path(run(*buildah, "mount", container).stdout.strip()).rglob("*") if path.is_file()]
    size = sum(path.stat().st_size for path in files)
    for_watcher = bool(os.environ.get("IMAGE_FEATURES"))
    expected = ["LICENSE", "aws-auth-guard", *["ca-certificates.crt"] * for_watcher]
    assert sorted(path.name for path in files) == expected, files
    assert size < MAX_BYTES * (1 + for_watcher), size
    assert any(b"AWS4-HMAC-SHA256" in path.read_bytes() for path in files) == for_watcher, "only one has AWS code"
    assert config["User"] == "65532:65532", config

    command = [
        *buildah,
        "run",
        "--isolation=chroot",
        container,
        "--",
        *config["Entrypoint"],
        *config["Cmd"],
        "--standalone",
    ]
    with tempfile.TemporaryDirectory() as folder, Guard(command, Path(folder) / "log") as guard:
        review = maps.review(maps.config_map(maps.GOOD), maps.config_map(maps.NO_NODES))
        status, body = post(unverified_connection(guard.port), json.dumps(review).encode())
        # buildah passes this on, and would leave the guard behind if it were killed.
        guard.process.terminate()
        guard.process.wait(30)
    assert status == 200 and maps.ROLE + "nodes" in json.loads(body)["response"]["status"]["message"], body
    print(f"The image holds {size / 1e6:.1f} MB, runs as {config['User']} and denied a harmful review.")


if __name__ == "__main__":
    main(*sys.argv[1:])
