"""Everything that a deletion would take with it, and whether any of that must stay."""

from collections.abc import Iterable
from typing import NamedTuple

from gitops.apply.job import Job
from gitops.apply.writer import Writer
from gitops.model.identity import Object, Ref, namespace_ref
from gitops.plan import guards


class Cascade(NamedTuple):
    taken: dict[Ref, Object]
    objection: str | None  # why nothing may be deleted


def cascade(job: Job, writer: Writer, root: Ref, going: Iterable[Ref]) -> Cascade:
    """`going` is what would be deleted outright on behalf of `root`: itself, its children, or both. May refuse."""
    taken = {ref: live for ref in going if (live := writer.target.get(ref))}
    outright, queue = set(taken), list(taken)
    for holder in queue:
        if holder != root and (objection := _objection(job, writer, root, holder, taken[holder], holder in outright)):
            return Cascade(taken, f"deleting it would take {holder}, {objection}")
        if holder.namespace and namespace_ref(holder.namespace) in taken:
            continue  # what it owns is in the same namespace, and so is counted already
        for live in writer.target.contents(holder):
            if (ref := Ref.of(live)) not in taken and not live["metadata"].get("deletionTimestamp"):
                taken[ref] = live
                queue.append(ref)
    return Cascade(taken, None)


def _objection(job: Job, writer: Writer, root: Ref, ref: Ref, live: Object, outright: bool) -> str | None:
    cause, unit = writer.cause_in_git(ref), job.units.get(ref)
    if job.in_git(ref):
        return f"which is still in Git ({':'.join(map(str, job.units[ref].place))})"
    if reason := guards.protected(ref, live):
        return f"and {reason}"
    if unit and not unit.gone and unit.result != "synced":
        return "which must stay itself"
    if cause not in (None, root):
        return f"which belongs to {job.where(cause)}"
    claim = job.owner.claim_on(live, ref)
    ours = unit is not None and unit.record is not None and unit.record.uid == live["metadata"].get("uid")
    if ours or claim == "ours":
        return None
    if claim == "theirs":
        return "which belongs to another environment"
    if outright or guards.made_by_kubernetes(ref, live) or writer.is_incidental(ref, live, root):
        return None
    return "which someone else made"
