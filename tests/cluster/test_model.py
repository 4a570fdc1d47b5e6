"""The commands against tests/model-cluster/, which works out logins with none of the product's code."""

import sys

import pytest

from harness.paths import DEBUG_BINARY, ROOT
from harness.processes import run


def script(name, *arguments):
    result = run(
        sys.executable,
        ROOT / "tests/model-cluster" / name,
        *arguments,
        env={"GUARD": str(DEBUG_BINARY)},
        check=False,
        seconds=3600,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()[-1]


def test_every_situation_holds(built):
    assert script("situations.py") == "28 of 28 hold"


@pytest.mark.parametrize(("first", "count"), [(30, 20), pytest.param(0, 1000, marks=pytest.mark.slow)])
def test_no_random_cluster_shows_a_mismatch(built, first, count):
    assert script("random_worlds.py", str(first), str(count)) == f"0 of {count} worlds have a mismatch"
