"""On a cluster: objects refused for want of a namespace or a kind that an operator may be about to make."""

import time

from gitops.apply.job import Job
from gitops.apply.unit import Unit
from gitops.apply.waiting import Waiter
from gitops.model.identity import NAMESPACE, Ref, namespace_ref
from gitops.model.problem import Refused, errors, warning
from gitops.plan.desired import provisions_of
from gitops.plan.order import kind_need
from gitops.targets.cluster.target import ClusterTarget
from gitops.validation.catalog import unknown_kind


class Latecomers:
    def __init__(self, job: Job, target: ClusterTarget, waiter: Waiter) -> None:
        self._job, self._target, self._waiter = job, target, waiter
        self._makers: dict[Ref, Unit] = {}  # for each thing that an operator should make, the object that asks for it
        self._wanting: dict[Unit, Ref] = {}

    def expect_from(self, unit: Unit) -> None:
        """Note what the operator will make of a unit, so that objects which need it wait rather than fail."""
        assert unit.desired and unit.work
        if not unit.broken:
            refs, kinds = provisions_of([unit.desired.body(), *unit.work.offered.values()])
            self._target.expect([ref.name for ref in refs if ref.group_kind == NAMESPACE], kinds)
            self._makers |= dict.fromkeys((*refs, *(kind_need(info.group, info.kind) for info in kinds)), unit)

    def consider(self, unit: Unit) -> None:
        """For a unit that was just refused."""
        reasons = {problem.reason for problem in errors(unit.problems)}
        is_kind = reasons == {"UnknownKind"}
        wanted = kind_need(*unit.ref.group_kind) if is_kind else namespace_ref(unit.ref.namespace)
        what = f"the kind {wanted.kind}" if is_kind else str(wanted)
        if (is_kind or reasons == {"NamespaceNotFound"}) and (maker := self._makers.get(wanted)):
            self._wait(unit, f"it needs {what}, which the operator of {self._job.where(maker.ref)} has not made yet")
            self._wanting[unit] = wanted
        elif is_kind and unknown_kind(unit.api_version, unit.ref.kind, self._target.kinds()) is None:
            self._wanting[unit] = wanted  # no slip of the pen, as far as can be told
            options = self._job.options
            is_poll = not (options.wait or options.dry_run)  # a preview gets no second look, so it must say so now
            if is_poll and time.time() - (unit.waiting_since or time.time()) < options.timeout:
                self._wait(unit, f"it needs {what}, which the cluster does not serve yet")  # over several polls

    def next_ready(self) -> set[Unit]:
        """Those that can be written now, once there are any. Empty when the time is up."""
        while self._wanting and self._waiter.pause():
            self._job.surroundings.progress("waiting for an operator", 0, len(self._wanting))
            self._target.refresh_kinds()
            if ready := {unit for unit, wanted in self._wanting.items() if self._has_come(unit, wanted)}:
                self._wanting = {unit: wanted for unit, wanted in self._wanting.items() if unit not in ready}
                return ready
        self._wanting.clear()
        return set()

    def _wait(self, unit: Unit, message: str) -> None:
        assert unit.work
        unit.problems, unit.held, unit.work.refused = (), "progressing", None  # nothing has been created yet
        unit.verdict = self._waiter.still(unit, warning("Waiting", message))

    def _has_come(self, unit: Unit, wanted: Ref) -> bool:
        if wanted.name:
            try:
                return self._target.get(wanted) is not None
            except Refused:
                return True  # only the write itself can tell
        if info := self._target.kind_info(*wanted.group_kind):
            self._job.rescope(unit, info)
        return info is not None
