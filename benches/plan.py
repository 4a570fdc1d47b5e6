"""`plan` on a 200 MB plan."""

import json
import re
import time
from pathlib import Path

from harness import processes
from harness.paths import RELEASE_BINARY, ROOT

SIZE = 200_000_000


def run(folder: Path) -> None:
    plan = json.loads((ROOT / "tests/cases/plans/node-role-dropped.json").read_text())
    values = {
        "arn": "arn:aws:s3:::bucket",
        "tags": {f"tag-{n}": "value" for n in range(20)},
        "policy": '{"a":"b"}' * 50,
    }
    resource = {"address": "aws_s3_bucket.b", "mode": "managed", "type": "aws_s3_bucket"}
    change = {**resource, "change": {"actions": ["update"], "before": values, "after": values}}
    state = {**resource, "values": values}
    count = SIZE // len(json.dumps([change, state, state]))
    plan["resource_changes"][:0] = [change] * count
    plan["planned_values"]["root_module"]["resources"] += [state] * count
    plan["prior_state"]["values"]["root_module"]["resources"] += [state] * count
    path = folder / "plan.json"
    path.write_text(json.dumps(plan))

    # Through a pipe that stays open, so that the peak is read from the process itself while it lives.
    script = '{ cat "$2"; grep VmHWM /proc/$(cat "$3")/status >&2; } | { echo $BASHPID >"$3"; exec "$1" plan -; }'
    started = time.perf_counter()
    result = processes.run("bash", "-c", script, "-", RELEASE_BINARY, path, folder / "pid", check=False)
    seconds = time.perf_counter() - started
    assert result.returncode == 1 and "loses node access" in result.stdout, result
    [peak] = (int(kib) / 1024 for kib in re.findall(r"\d+", result.stderr))
    size = path.stat().st_size / 1e6
    print(f"{size:.0f} MB, {count} resources: {seconds:.1f} s, peak {peak:.1f} MiB by the end of the input.")
