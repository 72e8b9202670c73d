"""Whether an object may be written yet: what it needs must exist, and what comes before it must have worked."""

from collections.abc import Iterable

from gitops.apply.job import Job
from gitops.apply.unit import Unit
from gitops.apply.writer import Writer
from gitops.model.identity import Ref
from gitops.model.problem import Problem, Refused, error, warning
from gitops.plan.order import Order


class Gates:
    """Each answer is an error (the object is blocked), a warning (it is waiting), or None."""

    def __init__(self, job: Job, writer: Writer, order: Order) -> None:
        self._job, self._writer, self._order = job, writer, order

    def after_wave(self, earlier: Iterable[Unit]) -> Problem | None:
        return self._behind(list(earlier), "it comes after", None)

    def after_dependencies(self, unit: Unit) -> Problem | None:
        others = [self._job.units[ref] for ref in self._order.depends_on.get(unit.key, ())]
        return self._behind(others, "it depends on", unit.policy.depends_on[0][1]) if others else None

    def after_needs(self, unit: Unit) -> Problem | None:
        for need in self._order.needs(unit.key):
            provider = self._job.units.get(self._order.provider(need) or need)
            if provider and provider is not unit and provider.desired and provider.broken and not self._exists(need):
                what = f"the kind {need.kind}" if not need.name else str(need)
                cause = self._job.where(provider.ref)
                source = cause if provider.ref == need else f"{what} from {cause}"
                field = "kind" if not need.name else "metadata.namespace" if need.name == unit.ref.namespace else None
                return error("Blocked", f"it needs {source}, which {_fate(provider)}", field)
        return None

    def missing_dependencies(self, unit: Unit) -> list[Problem]:
        return [
            error("DependencyNotFound", f"it depends on {other}, which is neither in the repository nor live", field)
            for other, field in self._order.outside.get(unit.ref, ())
            if not self._exists(other)
        ]

    def _behind(self, others: list[Unit], relation: str, field: str | None) -> Problem | None:
        self._writer.await_health(others)
        if broken := [other for other in others if other.broken]:
            cause = min(broken, key=lambda other: (other.result != "failed", other.ref))
            return error("Blocked", f"{relation} {self._job.where(cause.ref)}, which {_fate(cause)}", field)
        if slow := [other.ref for other in others if other.result == "progressing"]:
            return warning("Waiting", f"{relation} {self._job.where(min(slow))}, which is not ready yet", field)
        return None

    def _exists(self, need: Ref) -> bool:
        try:
            return self._writer.exists(need) if need.name else bool(self._writer.target.kind_info(*need.group_kind))
        except Refused:
            return True  # it cannot be ruled out, and the write that follows reports its own refusal


def _fate(unit: Unit) -> str:
    return "is blocked" if unit.result == "blocked" else "failed"
