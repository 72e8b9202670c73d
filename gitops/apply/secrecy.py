"""Following decrypted values into what other objects make of them: a hook's templates, a copied Role."""

from collections.abc import Iterable
from dataclasses import replace

from gitops.apply.job import Job
from gitops.apply.unit import Unit
from gitops.apply.watching import keys_touched_by
from gitops.model.identity import Ref
from gitops.model.problem import Problem
from gitops.model.secrets import without_values_of


def index_decrypted(job: Job) -> None:
    """A Secret is left out, because its copies are hidden wherever they are."""
    for unit in job.units.values():
        if _is_decrypted(unit) and unit.ref.kind != "Secret":
            for key in keys_touched_by(unit.ref):
                job.decrypted.setdefault(key, []).append(unit)


def note_reads(job: Job, unit: Unit, reads: Iterable[Ref]) -> None:
    assert unit.work
    unit.work.drew_on.update(source for key in reads for source in job.decrypted.get(key, ()))


def hides_children(unit: Unit) -> bool:
    """Once true it stays so, because the children may still hold what they were given earlier."""
    return _is_decrypted(unit) or bool(unit.work and unit.work.drew_on) or bool(unit.note("hidden"))


def redacted(unit: Unit, problem: Problem) -> Problem:
    for source in (unit, *(unit.work.drew_on if unit.work else ())):
        if source.desired and _is_decrypted(source) and problem.file is None:
            problem = replace(problem, message=without_values_of(source.desired.body(), problem.message))
    return problem


def _is_decrypted(unit: Unit) -> bool:
    return bool(unit.desired and unit.desired.manifest.encrypted)
