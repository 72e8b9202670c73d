"""An environment's repository, fetched apart from its syncs so that a remote which hangs holds up no healing."""

from dataclasses import replace
from functools import cached_property

from gitops.daemon.logs import gist
from gitops.model.options import SyncOptions
from gitops.model.problem import CannotRun, Problem
from gitops.model.report import Revision
from gitops.pipeline.resolve import Resolved, open_source
from gitops.record.binding import Binding
from gitops.record.outage import outage
from gitops.source.repository import Source
from gitops.source.snapshot import Snapshot
from state.store import EnvironmentStore

_RUNS_SEARCHED = 20


class Upstream:
    def __init__(self, options: SyncOptions, store: EnvironmentStore) -> None:
        self.options = replace(options, wait=False)  # a slow rollout must not hold back the next commit
        self.head: Revision | None = None  # as last fetched
        self.failure: Problem | None = None  # of the last fetch
        self._store = store
        # Run numbers. A run of someone else's may have synced a newer commit than an earlier fetch of ours brought.
        self._own_run = self._foreign_run = 0
        self._fetched_after = -1

    @cached_property
    def source(self) -> Source:
        bound = Binding.of(self._store.info())
        return open_source(self.options, self.options.repo or (bound.repo if bound else "."))

    def resolve(self) -> Resolved:
        """Raises WrongUsage if the environment is bound elsewhere."""
        return Resolved(self.options, Binding.of(self._store.info()), self.source)

    def fetch(self) -> None:
        latest = self._store.next_run_number() - 1
        try:
            self.head = self.resolve().snapshot(True, None).revision
        except CannotRun as failure:
            cause = failure.problems[0]
            if self.failure is None or gist(cause) != gist(self.failure):
                self.failure = cause
        else:
            self.failure, self._fetched_after = None, latest

    def recorded(self, run: int) -> None:
        self._own_run = run

    def read(
        self, resolved: Resolved, pinned: str | None, loaded: Snapshot | None
    ) -> tuple[Snapshot, tuple[Problem, ...]]:
        """What to sync now, and the outage if that is only the last commit synced. Fetches only if it must.

        `loaded` is a commit whose manifests are in memory, which serves even if a local repository has gone.
        """
        if (latest := self._store.next_run_number() - 1) != self._own_run:
            self._foreign_run = latest
        if failure := self.failure:
            sha = pinned or next((run.sha for run in self._store.runs(_RUNS_SEARCHED) if run.sha), None)
            last = loaded if loaded and loaded.revision.sha == sha else self._at_hand(resolved, sha) if sha else None
            if sha is None or last is None:
                raise CannotRun(failure)
            return last, (outage(failure, sha),)
        if pinned:
            return self._at_hand(resolved, pinned) or resolved.snapshot(True, pinned), ()
        snapshot = resolved.snapshot(True, None, fetch=self._fetched_after < self._foreign_run)
        self._fetched_after = max(self._fetched_after, self._foreign_run)
        return snapshot, ()

    def _at_hand(self, resolved: Resolved, sha: str) -> Snapshot | None:
        try:
            return resolved.snapshot(True, sha, fetch=False)
        except CannotRun:
            return None  # the caller has the better cause to give, or fetches
