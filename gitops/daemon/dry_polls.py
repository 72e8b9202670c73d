"""`gitops run --dry-run`: says what each poll would do, whenever that changes. It takes no lock and writes no store."""

import os
import signal
from dataclasses import replace

from gitops.daemon.chores import Chore, Timetable
from gitops.daemon.config import EnvironmentConfig
from gitops.daemon.logs import Log, gist
from gitops.daemon.retries import Retries
from gitops.daemon.signals import Inbox, next_signal
from gitops.model.problem import WrongUsage
from gitops.model.report import Report
from gitops.pipeline.run import Run, Standing


class DryPolls:
    def __init__(self, config: EnvironmentConfig, inbox: Inbox) -> None:
        self._options = replace(config.options, dry_run=True)
        self._interval, self._inbox, self._log = config.interval, inbox, Log(config.name)
        self._standing = Standing()
        self._retries = Retries(self._standing.answers, config.interval)
        self._said: object = None

    def run(self) -> None:
        """Until a signal to stop. Raises WrongUsage."""
        timetable = Timetable()
        polls = Chore(timetable, self._log, "sync", self._poll)
        Log().info("started", "Planning 1 environment; nothing is written", url=None, pid=os.getpid())
        timetable.every(self._interval, polls.wake)
        polls.wake()
        while next_signal(self._inbox) == signal.SIGHUP:
            pass
        polls.stop()
        Log().info("stopped", "Stopped")

    def _poll(self) -> None:
        self._retries.release()
        with Run(self._options, self._standing, lambda *_: None, poll=True) as run:
            report = run.report()
        self._retries.hold()
        if report.stopped == "usage":
            self._inbox.put(WrongUsage(*report.problems))
        elif (news := _substance(report)) != self._said:
            self._said = news
            self._log.run(report, run.fault)
        else:
            self._log.idle(report.seconds)


def _substance(report: Report) -> object:
    objects = [(item.ref, item.action, item.result, item.drifted) for item in report.objects]
    return report.revision, report.suspended, objects, {gist(problem) for _, problem in report.all_problems()}
