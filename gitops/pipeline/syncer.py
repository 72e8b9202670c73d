"""A sync that is asked for once, and so delivers its own commit statuses."""

import threading
from dataclasses import replace

from gitops.apply.job import Progress
from gitops.forges.connect import connect
from gitops.forges.outbox import deliver, with_delivery
from gitops.model.options import SyncOptions
from gitops.model.problem import Problem
from gitops.model.report import Report
from gitops.pipeline.recorder import Audience
from gitops.pipeline.run import Run, Standing
from gitops.record.failures import problems_of
from state.errors import StoreError

_DELIVERY_SECONDS, _SECOND_TRY_SECONDS = 2.0, 0.5  # together, all that a forge which hangs can cost
_SHORT_RUN_SECONDS = 1.0


def sync(options: SyncOptions, progress: Progress | None = None) -> Report:
    """Sync once. Whatever goes wrong is in the report, and nothing is raised."""
    warnings: list[Problem] = []

    def send() -> None:
        if run.store and run.resolved and run.resolved.forge:
            forge, own = connect(run.resolved.forge, options.token), run.store.environment(options.environment)
            try:
                with forge:
                    seconds = _SECOND_TRY_SECONDS if warnings else _DELIVERY_SECONDS
                    warnings[:] = deliver(own, forge, seconds=seconds, now=True)
            except StoreError as failure:
                warnings[:] = _as_warnings(failure)

    early = threading.Timer(_SHORT_RUN_SECONDS, send)  # so that a long run shows as pending while it lasts
    audience = Audience(queued=lambda: None if early.ident else early.start())
    with Run(options, Standing(audience=audience), progress or (lambda *_: None)) as run:
        try:
            report = run.report()
        finally:
            early.cancel()
            if early.ident:
                early.join()
        if report.run is None or run.store is None:
            return report
        send()
        try:
            report = with_delivery(run.store.environment(options.environment), report)
        except StoreError as failure:  # the run is recorded, and its report must not be lost to this
            warnings[:] = _as_warnings(failure)
        return replace(report, problems=(*report.problems, *warnings))


def _as_warnings(failure: StoreError) -> list[Problem]:
    return [replace(found, severity="warning") for found in problems_of(failure)]
