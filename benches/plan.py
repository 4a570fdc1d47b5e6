"""`plan` on large plans."""

import json
import re
import time
from pathlib import Path

import yaml

from benches.measure import header, row
from harness import maps, processes
from harness.paths import RELEASE_BINARY, ROOT

TAGS = {f"tag-{n}": "value" for n in range(20)}


def bucket(_: int) -> maps.Json:
    return {"arn": "arn:aws:s3:::bucket", "tags": TAGS, "policy": '{"a":"b"}' * 50}


def role(n: int) -> maps.Json:
    return {**bucket(n), "arn": f"{maps.ROLE}team/r{n}", "name": f"r{n}", "path": "/team/"}


def body(note: str) -> maps.Json:
    data = {f"key-{n}": "value" for n in range(60)}
    text = yaml.safe_dump({"kind": "ConfigMap", "metadata": {"name": "other", "labels": {"note": note}}, "data": data})
    return {"yaml_body": text, "yaml_body_parsed": text}


UNRELATED, NAMING_THE_MAP = body("none"), body("aws-auth")
PLANS = [
    ("Unrelated resources", "aws_s3_bucket", bucket, 200),
    ("IAM roles with a path", "aws_iam_role", role, 200),
    ("`kubectl_manifest` bodies", "kubectl_manifest", lambda _: UNRELATED, 200),
    ("The same, each naming aws-auth", "kubectl_manifest", lambda _: NAMING_THE_MAP, 50),
]


def run(folder: Path) -> None:
    header("Filled with", "MB", "Resources", "Seconds", "MB a second", "Peak MiB")
    for name, kind, values, megabytes in PLANS:
        plan = json.loads((ROOT / "tests/cases/plans/node-role-dropped.json").read_text())
        count = megabytes * 1_000_000 // (4 * len(json.dumps(values(0))) + 350)
        for n in range(count):
            resource, own = {"address": f"{kind}.r[{n}]", "mode": "managed", "type": kind}, values(n)
            plan["resource_changes"].append(
                {**resource, "change": {"actions": ["update"], "before": own, "after": own}}
            )
            for state in (plan["planned_values"], plan["prior_state"]["values"]):
                state["root_module"]["resources"].append({**resource, "values": own})
        path = folder / "plan.json"
        path.write_text(json.dumps(plan))
        size, (seconds, peak) = path.stat().st_size / 1e6, measured(path)
        row(name, round(size), count, seconds, round(size / seconds), round(peak))


def measured(plan: Path) -> tuple[float, float]:
    """Seconds, and the peak in MiB. A small shell starts it, since a child inherits its parent's peak."""
    script = '"$1" plan - <"$2" & while grep VmHWM /proc/$!/status >&2; do sleep 0.02; done; wait $!'
    started = time.perf_counter()
    result = processes.run("bash", "-c", script, "-", RELEASE_BINARY, plan, check=False)
    seconds = time.perf_counter() - started
    assert result.returncode == 1 and "loses node access" in result.stdout, result
    return seconds, max(int(kib) for kib in re.findall(r"VmHWM:\s*(\d+)", result.stderr)) / 1024
