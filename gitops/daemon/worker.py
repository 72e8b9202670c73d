"""Everything that the service does for one environment, as chores that wake each other."""

from collections.abc import Callable
from contextlib import suppress

from gitops.daemon.chores import Chore, Timetable, backoff
from gitops.daemon.config import EnvironmentConfig
from gitops.daemon.courier import Courier
from gitops.daemon.drift import Drift
from gitops.daemon.logs import Log
from gitops.daemon.poller import Poller
from gitops.daemon.previews import Previews
from gitops.daemon.upstream import Upstream
from gitops.model.problem import WrongUsage
from gitops.model.report import Report
from gitops.pipeline.recorder import Audience
from gitops.record.held import held_messages
from state.store import Store

_SLOW_FETCH_SECONDS = 1.0


class Worker:
    """Polls on the interval only while it is `responsible`. Another replica's environment it polls when pushed."""

    def __init__(
        self,
        config: EnvironmentConfig,
        store: Store,
        timetable: Timetable,
        link: Callable[[int], str | None],
        on_poll: Callable[[Report, bool], None],
    ) -> None:
        self.config, self._on_poll = config, on_poll
        self._log = log = Log(config.name)
        self._own = own = store.environment(config.name)
        self._responsible = self._stopped = False
        self._failed_fetches = 0
        self._hold: tuple[str | None, str | None] = (None, None)
        self._fetch = Chore(timetable, log, "fetch", self._fetch_once)
        self._sync = Chore(timetable, log, "sync", self._sync_once)
        self._post = Chore(timetable, log, "status", lambda: _again(self._post, courier.post_statuses()))
        self._notify = Chore(timetable, log, "notify", lambda: _again(self._notify, courier.notify()))
        self._preview = Chore(timetable, log, "preview", self._preview_once)
        self._upstream = upstream = Upstream(config.options, own)
        self._drift = Drift(config.options.namespaces, self._sync.nudge)
        self._previews = Previews(own, upstream, config.allow_forks, log) if config.previews else None
        courier = Courier(own, upstream, config.notify_url, log)
        audience = Audience(link, config.notify_url is not None, self._deliver)
        self._poller = Poller(store, upstream, self._drift, config.interval, audience, log, self._polled)
        self._cancel = timetable.every(config.interval, self._tick)

    def take_on(self, responsible: bool) -> None:
        if responsible != self._responsible and not self._stopped:
            self._responsible = responsible
            self._drift.enable(responsible)
            self._tick()

    def pushed(self) -> None:
        self._fetch.nudge()

    def held(self, reason: str | None, pinned: str | None) -> None:
        """Told often. A change is acted on without waiting for the interval."""
        before, self._hold = self._hold, (reason, pinned)
        if self._hold != before and self._responsible:
            if pinned:
                self._sync.wake()  # a rollback must not wait for a remote that hangs
            self._tick()

    def stop(self) -> None:
        """Start no more polls. What is in hand goes on, and so does the delivery of its results."""
        self._stopped, self._responsible = True, False
        self._cancel()
        for chore in (self._fetch, self._sync, self._preview):
            chore.stop()

    def finish(self, sync_by: float, deliver_by: float) -> None:
        """After `stop`. The deadlines are by the monotonic clock. A fetch or a preview is not waited for."""
        if not self._sync.rest_by(sync_by):
            self._poller.abandon()
            self._log.info("abandoned", "Left a poll unfinished; the next one completes its work")
        for chore in (self._post, self._notify):
            chore.rest_by(deliver_by)
            chore.stop()
        self._drift.enable(False)

    def _tick(self) -> None:
        if not self._responsible:
            return
        if self._fetch.busy_for > _SLOW_FETCH_SECONDS:
            self._sync.wake()
        self._fetch.wake()
        self._deliver()  # what another process left

    def _fetch_once(self) -> None:
        try:
            with suppress(WrongUsage):  # the sync meets it too, and records it
                self._upstream.fetch()
        finally:
            self._sync.wake()
        if self._upstream.failure is None:
            self._failed_fetches = 0
            self._tell_if_held()
            self._preview.wake()
        else:
            self._failed_fetches += 1
            if (pause := backoff(self._failed_fetches, self.config.interval)) < self.config.interval:
                self._fetch.wake_in(pause)

    def _tell_if_held(self) -> None:
        head, environment = self._upstream.head, self._own.info()
        if head and head.sha and environment and environment.suspended is not None and self._upstream.resolve().forge:
            self._own.enqueue(held_messages(self._own, environment, head.sha))
            self._deliver()

    def _sync_once(self) -> None:
        _again(self._sync, self._poller.poll(self._responsible))

    def _polled(self, report: Report, is_run: bool) -> None:
        if is_run:
            self._preview.wake()
        self._on_poll(report, is_run)

    def _deliver(self) -> None:
        self._post.wake()
        if self.config.notify_url:
            self._notify.wake()

    def _preview_once(self) -> None:
        if self._previews is None:
            return
        problems = []
        for pull in self._previews.pending():
            if not self._stopped:
                problems += self._previews.plan(pull)
                self._post.wake()
        self._log.trouble("plan", "planning a pull request", problems)


def _again(chore: Chore, seconds: float | None) -> None:
    if seconds is not None:
        chore.wake_in(seconds)
