"""The commands against tests/model-cluster/, which works out logins with none of the product's code."""

import re
import sys

import pytest

from harness.paths import DEBUG_BINARY, ROOT
from harness.processes import run

# Most checks sit inside a condition, so a tally of no mismatches says nothing unless worlds reached them.
CHECKS_TO_REACH = {
    "doctor: gets in, and does not",
    "doctor: does not get in, and does",
    "doctor: admin, and is not",
    "doctor: no admin, and is one",
    "doctor: passed with nodes locked out",
    "emit: loses rights by a new entry",
    "emit: gains rights by an existing entry",
    "migrate: ready, and the switch loses access",
    "migrate: turning entries on loses access unannounced",
    "plan: passed, and the switch loses an admin or a node",
    "plan: a change in access is not listed",
    "rescue: succeeded, and made no admin",
    "rescue: withdrawing does not restore",
    "rescue, rerun: someone loses access",
    "show and doctor disagree",
    "list: doctor names others than the unlisted admins",
    *(
        f"list: {fault} when {edit}"
        for fault in ("an unlisted grant passes", "a change with no unlisted grant is stopped")
        for edit in (
            "an entry is created",
            "a policy is associated",
            "an entry gets other names",
            "the map gets an entry",
            "a binding is created",
            "a binding and the map change together",
        )
    ),
    "gate: with no flags, a loss that the plan shows passes",
    "gate: an approved loss blocks",
    "gate: an approval lets the last admin go",
    "gate: a loss passes when an entry is destroyed",
    "gate: a loss passes when an association is destroyed",
    "gate: a loss passes when a role is destroyed alone",
    "gate: a loss passes when a role is destroyed with its entry",
    "gate: a loss passes when a role is recreated",
    "gate: a loss passes when a second association is created",
    "gate: a loss passes when one of two associations is destroyed",
    "gate: a loss passes when an association is replaced destroy first",
    "gate: a loss passes when an association is replaced create first",
    "gate: a loss passes when an entry is replaced destroy first",
    "gate: a loss passes when an entry moves to another address",
    "gate: a refused apply passes when an entry is replaced create first",
    "gate: a harmless change blocks when a viewer is added",
    "gate: a harmless change blocks when an entry is destroyed",
    "gate: a harmless change blocks when a role is destroyed with its entry",
    "gate: a harmless change blocks when an unused node role is destroyed",
    "gate: a harmless change blocks when a managed group goes with its role",
    "gate: a harmless change blocks when a role is recreated",
    "gate: a harmless change blocks when a second association is created",
    "gate: a harmless change blocks when an association is replaced destroy first",
    "gate: a harmless change blocks when an entry is replaced destroy first",
}


def script(name, *arguments):
    result = run(
        sys.executable,
        ROOT / "tests/model-cluster" / name,
        *arguments,
        env={"GUARD": str(DEBUG_BINARY)},
        check=False,
        seconds=7200,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.splitlines()


def test_every_situation_holds(built):
    assert script("situations.py")[-1] == "38 of 38 hold"


@pytest.mark.parametrize(("first", "count"), [(30, 20), pytest.param(0, 1000, marks=pytest.mark.slow)])
def test_no_random_cluster_shows_a_mismatch(built, first, count):
    *tally, summary = script("random_worlds.py", str(first), str(count))
    assert summary == f"0 of {count} worlds have a mismatch"
    rows = (re.fullmatch(r"\s*0 of\s+(\d+)  (.+?)\s*", line) for line in tally)
    reached = {row[2] for row in rows if int(row[1]) > 0}
    assert CHECKS_TO_REACH - reached == set()


def test_doctor_does_not_say_that_someone_is_locked_out_whose_access_entry_it_could_not_see(built):
    assert [line for line in script("random_worlds.py", "730162") if line.startswith("MISMATCH")] == []
