"""A real run's entries in the store: that it has begun, how far it is, and how it ended."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gitops.forges.notify import notification_messages
from gitops.forges.outbox import pending_messages, result_messages
from gitops.model.report import Report, Revision
from gitops.pipeline.resolve import Resolved
from gitops.record.batch import first_cause, with_run
from gitops.record.held import held_commits, released_messages
from gitops.record.outage import without_outage
from state.rows import Batch, Lease, Message, Run
from state.store import EnvironmentStore

_MOST_SKIPPED_COMMITS = 50
_PROGRESS_SECONDS = 1.0


class Audience(NamedTuple):
    """Who hears of a run, besides the store."""

    link: Callable[[int], str | None] = lambda _run: None  # the page of a run
    notify: bool = False  # queue a message for the outgoing webhook when the environment breaks or recovers
    queued: Callable[[], None] = lambda: None  # called when the outbox has something new


class Recorder:
    """A poll that finds nothing new is not a run: it leaves the history as it is."""

    def __init__(self, store: EnvironmentStore, lease: Lease, audience: Audience, poll: bool) -> None:
        self._store, self._lease, self._audience, self._poll = store, lease, audience, poll
        self._previous = next(iter(store.runs(limit=1)), None)
        self._number = store.next_run_number()
        self._started = time.time()
        self._running: Run | None = None
        self._last_progress = time.monotonic()
        self.had_news = False

    @property
    def has_begun(self) -> bool:
        return self._running is not None

    def begin(self, resolved: Resolved, revision: Revision) -> None:
        previous = self._previous
        if self._poll and previous and previous.sha == revision.sha and previous.outcome != "interrupted":
            return
        messages: list[Message] = []
        if resolved.forge and revision.sha and not revision.dirty:
            link = self._audience.link(self._number)
            messages = pending_messages(self._store, revision.sha, link)
            messages += released_messages(self._store, revision.sha, resolved.source.contains, link)
        self._running = Run(self._number, self._started, revision.sha, "running", {"revision": revision._asdict()})
        self._commit(Batch(run=self._running, messages=messages))

    def progress(self, stage: str, done: int, total: int) -> None:
        if self._running and time.monotonic() - self._last_progress > _PROGRESS_SECONDS:
            self._last_progress = time.monotonic()
            summary = self._running.summary | {"progress": {"stage": stage, "done": done, "total": total}}
            self._commit(Batch(run=self._running._replace(summary=summary)))

    def finish(self, resolved: Resolved | None, report: Report, rows: Batch) -> Report:
        """The report, with its number."""
        if resolved and not report.stopped and resolved.binding != resolved.bound:
            rows = replace(rows, binding=resolved.binding.to_json())
        previous = self._previous
        news = not self._poll or self._running or previous is None or rows.changes or self._differs(report, previous)
        report = replace(report, run=self._number if news or previous is None else previous.number)
        if news:
            rows = with_run(rows, report, self._started)
        self._commit(replace(rows, messages=self._messages(resolved, report)))
        self.had_news = bool(news)
        if report.outcome == "succeeded":
            self._store.update(succeeded_at=time.time(), polled_at=time.time())
        return report

    def _differs(self, report: Report, previous: Run) -> bool:
        before = previous.sha, previous.outcome, previous.summary.get("cause")
        return (report.revision.sha, report.outcome, first_cause(report)) != before

    def _messages(self, resolved: Resolved | None, report: Report) -> list[Message]:
        assert report.run is not None
        link, sha = self._audience.link(report.run), report.revision.sha
        messages = notification_messages(self._store, report, link) if self._audience.notify else []
        if resolved and resolved.forge and sha:
            ended = (run.sha for run in self._store.runs(limit=20) if run.outcome not in ("running", "interrupted"))
            last = next(filter(None, ended), sha)
            skipped = resolved.source.commits_between(last, sha, _MOST_SKIPPED_COMMITS) if last != sha else []
            results = result_messages(self._store, without_outage(report), skipped=skipped, link=link)
            # A rollback's older commit does not supersede those that wait for it to end.
            waiting = held_commits(self._store) - {sha} if report.suspended is not None else set()
            messages += (message for message in results if message.topic not in waiting)
        return messages

    def _commit(self, batch: Batch) -> None:
        if batch.live and not (batch.live.written or batch.live.deleted or batch.records):
            batch = replace(batch, live=None)  # nothing was concluded from it, so it need not be current
        if (
            batch.run
            or batch.live
            or batch.binding
            or batch.records
            or batch.forgotten
            or batch.events
            or batch.messages
        ):
            self._store.commit(batch, self._lease)
        if batch.messages:
            self._audience.queued()
