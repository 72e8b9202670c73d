"""Work that is done again and again. APScheduler says when; each chore has its own thread, so none delays another."""

import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from gitops.daemon.gate import Gate
from gitops.daemon.logs import Log
from gitops.record.failures import problems_of, unexpected
from state.errors import StoreError

_NUDGE_GAP = 0.5  # seconds between rounds that a stream of nudges can cause
_NUDGE_DELAY = 0.05  # for the rest of a burst to arrive


def backoff(failures: int, longest: float) -> float:
    """Seconds to wait after that many failures in a row: 1, 2, 4 and so on."""
    return min(2.0 ** min(failures - 1, 16), longest)


class Timetable:
    """Its actions run on the scheduler's one thread, so they may only wake chores."""

    def __init__(self) -> None:
        defaults = {"coalesce": True, "misfire_grace_time": None}  # however late, as after a machine's sleep
        self._scheduler = BackgroundScheduler(
            executors={"default": DebugExecutor()}, job_defaults=defaults, timezone=UTC
        )
        self.gates = defaultdict[str, Gate](Gate)  # by the name of the chores that share it
        self._comparing = threading.Lock()
        self._scheduler.start()

    def every(self, seconds: float, action: Callable[[], None]) -> Callable[[], None]:
        """Gives the way to cancel it."""
        cancel: Callable[[], None] = self._scheduler.add_job(action, "interval", seconds=seconds).remove
        return cancel

    def within(self, seconds: float, action: Callable[[], None], key: str) -> None:
        """Of two with one key, the earlier stands."""
        when = datetime.now(UTC) + timedelta(seconds=seconds)
        with self._comparing:
            planned = self._scheduler.get_job(key)
            if planned is None or when < planned.next_run_time:
                self._scheduler.add_job(action, "date", run_date=when, id=key, replace_existing=True)

    def close(self) -> None:
        self._scheduler.pause()  # not shut down, because a chore that is finishing may still plan its next round


class Chore:
    """Never overlaps itself. Any number of wakes during a round cause one more round, so none is lost."""

    def __init__(self, timetable: Timetable, log: Log, name: str, work: Callable[[], None]) -> None:
        self._timetable, self._log, self._name, self._work = timetable, log, name, work
        self._key, self._gate = uuid.uuid4().hex, timetable.gates[name]
        self._changed = threading.Condition()
        self._wanted = self._busy = self._stopped = False
        self._started = -_NUDGE_GAP
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    @property
    def busy_for(self) -> float:
        return time.monotonic() - self._started if self._busy else 0.0

    def wake(self) -> None:
        with self._changed:
            self._wanted = True
            self._changed.notify_all()

    def wake_in(self, seconds: float) -> None:
        self._timetable.within(seconds, self.wake, self._key)

    def nudge(self) -> None:
        """Wake soon. For news that comes in bursts."""
        self.wake_in(max(_NUDGE_DELAY, self._started + _NUDGE_GAP - time.monotonic()))

    def stop(self) -> None:
        """The round in hand goes on."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def rest_by(self, deadline: float) -> bool:
        """Whether it ran out of work before that moment of the monotonic clock."""
        with self._changed:
            return self._changed.wait_for(self._is_at_rest, deadline - time.monotonic())

    def _is_at_rest(self) -> bool:
        return not self._busy and (self._stopped or not self._wanted)

    def _serve(self) -> None:
        took = 0.0
        while self._await_wake():
            with self._gate.turn(took):
                if self._begin_round():
                    self._do_work()
                    took = self.busy_for

    def _await_wake(self) -> bool:
        with self._changed:
            self._busy = False
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._wanted or self._stopped)
            return not self._stopped

    def _begin_round(self) -> bool:
        with self._changed:
            self._wanted, self._busy, self._started = False, not self._stopped, time.monotonic()
            return self._busy

    def _do_work(self) -> None:
        what = f"the {self._name} task"
        try:
            self._work()
        except StoreError as failure:
            self._log.trouble(self._name, what, problems_of(failure))
        except Exception as fault:  # noqa: BLE001 - the service outlives a fault of its own, and says so
            self._log.trouble(self._name, what, [unexpected(fault)], fault)
        else:
            self._log.trouble(self._name, what, [])
