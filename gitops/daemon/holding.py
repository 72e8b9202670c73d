"""Suspending an environment, pinning it to an earlier commit, and letting it go again."""

import time
from collections.abc import Callable

from gitops.model.problem import CannotRun, error
from gitops.pipeline.resolve import usage
from state.rows import Environment, Run
from state.store import EnvironmentStore

_RUN_IN_HAND_SECONDS = 5.0
_POLLER_SECONDS = 3.0  # a poller looks for a new pin every second
_GLANCE_SECONDS = 0.05


def known(store: EnvironmentStore) -> Environment:
    """So that a misspelt name holds nothing in vain."""
    if (environment := store.info()) is None:
        message = f"the environment {store.name} has not been synced yet; check --state and --env"
        raise CannotRun(error("NoReport", message))
    return environment


def suspend(store: EnvironmentStore, reason: str) -> bool:
    """Whether no run is still at work."""
    store.update(suspended=reason, pinned=None)
    return _within(_RUN_IN_HAND_SECONDS, lambda: store.lease_holder() is None)


def resume(store: EnvironmentStore) -> None:
    store.update(suspended=None, pinned=None)


def good_run(store: EnvironmentStore, number: int | None) -> Run:
    """That run or, by default, the last good one before the commit that is in place. Raises WrongUsage."""
    runs = store.runs(limit=None)
    if number is not None:
        if (run := next((run for run in runs if run.number == number), None)) is None:
            raise usage(f"{store.name} has no run {number}; `gitops history` lists those that are kept", "NoGoodRun")
        if flaw := _flaw(run):
            raise usage(f"cannot roll back to run {number}: {flaw}", "NoGoodRun")
        return run
    pinned = known(store).pinned
    current = pinned or next((run.sha for run in runs if run.sha and not _is_dirty(run)), None)
    if current != pinned and any(_is_dirty(run) for run in runs[:1]):
        current = None  # edits are in place, so the commit under them is a step back
    # A second rollback goes further back, and not forth to the commit that the first one left.
    before = min((run.number for run in runs if pinned and run.sha == pinned), default=store.next_run_number())
    found = next((run for run in runs if run.number < before and run.sha != current and not _flaw(run)), None)
    if found is None:
        raise usage(f"{store.name} has no earlier commit that synced; `gitops history` lists its runs", "NoGoodRun")
    return found


def pin(store: EnvironmentStore, sha: str, reason: str | None) -> int:
    """Gives the number of the first run that can answer for it. A poller makes none for the commit in place."""
    in_place = [run.number for run in store.runs(limit=1) if run.sha == sha and not _is_dirty(run)]
    first = min(in_place, default=store.next_run_number())
    store.update(suspended=f"rolled back to {sha[:7]}" + (f": {reason}" if reason else ""), pinned=sha)
    return first


def poller_takes_up(store: EnvironmentStore, sha: str, first: int) -> bool:
    """If one does, the sync is left to it, because it has the environment's own settings and credentials."""

    def has_begun() -> bool:
        return any(run.number >= first for run in store.runs(limit=1, sha=sha))

    is_polled = known(store).interval is not None
    return is_polled and (_within(_POLLER_SECONDS, has_begun) or store.lease_holder() is not None)


def _is_dirty(run: Run) -> bool:
    return bool(run.summary.get("revision", {}).get("dirty"))


def _flaw(run: Run) -> str | None:
    if run.sha is None or _is_dirty(run):
        return "what it synced was not a commit"
    return None if run.outcome == "succeeded" else f"its outcome is {run.outcome}"


def _within(seconds: float, holds: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(_GLANCE_SECONDS)
    return True
