"""Running a controller against a cluster's objects before the real operator does, to hear what it would swallow."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from gitops.apply.context import RecordingContext
from gitops.apply.controllers import Attempt, guarded, parse
from gitops.apply.job import Job
from gitops.apply.memory import NOTHING
from gitops.apply.unit import Unit
from gitops.apply.writer import Fallout
from gitops.kinds.registry import controller
from gitops.model.health import Health
from gitops.model.identity import Object, Ref
from gitops.model.problem import Problem, errors, warning
from gitops.targets.embedded.rehearsal import RehearsalTarget
from gitops.targets.interface import Target

# What went wrong for this tool need not go wrong for the operator, which has its own network.
_INCONCLUSIVE = ("FetchFailed", "FailedToFetchPromise", "AddressRefused", "ControllerCrashed")


class Rehearsed(NamedTuple):
    problems: list[Problem]
    context: RecordingContext
    children: dict[Ref, Object]


class Rehearsal:
    """Not for several threads, except `health` and `fallout`, which only read."""

    def __init__(self, job: Job, cluster: Target) -> None:
        self._job, self._cluster = job, cluster
        self._stage = self._empty_stage()

    def cluster_changed(self) -> None:
        self._stage.reads.forget()

    def run(self, unit: Unit, body: Object) -> Rehearsed:
        memory, start = self._job.memory(unit), self._stage.objects.savepoint()
        context = RecordingContext(self._job, self._stage, memory, unit.may_reuse_fetches(memory))
        kind = controller(*unit.ref.group_kind)
        assert kind
        if body["apiVersion"].rpartition("/")[2] not in kind.info.versions or parse(kind, body)[0] is None:
            # The cluster's CRD may be newer than the built-in model, so the server alone judges the shape.
            skipped = warning("NotRehearsed", f"not rehearsed, because it does not fit the built-in {unit.ref.kind}")
            return Rehearsed([skipped], context, {})
        attempt = Attempt(self._job, self._stage, context, unit.ref)
        found: list[Problem] = []
        found += guarded(lambda: attempt.run(self._job.write_of(unit, body)), found) or []
        problems = [_softened(problem) for problem in found if problem.reason != "OwnedByAnother"]
        if errors(problems):
            self._stage.rollback(start)
        return Rehearsed(problems, context, attempt.offered)

    def health(self, live: Object) -> Health:
        kind = controller(*Ref.of(live).group_kind)
        assert kind
        return kind.health(live, self._fresh_context())

    def fallout(self, ref: Ref, live: Object) -> Fallout:
        """What the operators would delete with this object. Their webhooks make their own objections."""
        context, taken = self._fresh_context(), {ref: live}
        queue = [ref]
        for holder in queue:
            for other in self._takes(taken[holder], context):
                if other not in taken and (body := context.get(other)):
                    taken[other] = body
                    queue.append(other)
        return Fallout(queue[1:])

    def _takes(self, live: Object, context: RecordingContext) -> Iterable[Ref]:
        kind = controller(*Ref.of(live).group_kind)
        return kind.takes(live, context) if kind else ()

    def _fresh_context(self) -> RecordingContext:
        """One that sees the cluster as it is now, without what was only rehearsed."""
        return RecordingContext(self._job, self._empty_stage(), NOTHING, False)

    def _empty_stage(self) -> RehearsalTarget:
        return RehearsalTarget(self._cluster, self._job.owner, self._job.loaded.settings)


def _softened(problem: Problem) -> Problem:
    return replace(problem, severity="warning") if problem.reason in _INCONCLUSIVE else problem
