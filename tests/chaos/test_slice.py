"""A few faults of the long run, with a fixed seed."""

import pytest

from tests.chaos.campaign import campaign
from tests.chaos.faults import faults_for
from tests.chaos.world import Lane, Servers

SLICES = {
    Lane("embedded", "sqlite"): (
        "killed between the writes of a transaction",
        "killed inside a commit, tearing a page",
        "killed just after a post to the forge",
        "disk full",
        "cache corrupted",
        "Git garbled",
        "the forge cut off",
        "rival syncs",
    ),
    Lane("embedded", "postgresql"): ("killed just before a commit", "disk full", "PostgreSQL restarted"),
    Lane("cluster", "sqlite"): (
        "killed just after a write to the cluster",
        "the API server cut off",
        "watches expired",
    ),
}


@pytest.mark.parametrize("lane", SLICES, ids=str)
def test_every_check_holds_after_every_fault(lane, tmp_path):
    faults = {fault.name: fault for fault in faults_for(lane)}
    with Servers(lane, tmp_path) as servers:
        tally = campaign(servers, [faults[name] for name in SLICES[lane]], seed=1)
    assert not tally.violations, "\n".join(tally.violations)
    assert tally.struck.keys() == set(SLICES[lane])
