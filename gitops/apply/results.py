"""A finished run's units, as results with every problem located and every secret hidden."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from gitops.apply.job import Job
from gitops.apply.secrecy import hides_children, redacted
from gitops.apply.unit import Unit
from gitops.model.identity import group_of
from gitops.model.problem import Problem, warning
from gitops.model.report import Change, ObjectResult
from gitops.plan.diff import diff

_POINTERS = {
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
}


def result_of(job: Job, unit: Unit) -> ObjectResult | None:
    """None for an object that had left Git and turned out to need nothing."""
    file, line = unit.place
    work = unit.work
    problems = tuple(_located(job, unit, problem) for problem in unit.all_problems)
    if work is None:
        return ObjectResult(unit.api_version, unit.ref, "none", unit.result, file, line, (), problems)
    action = work.action(unit.ref)
    if unit.gone and action == "none" and not problems:
        return None
    changes = () if action == "none" else _changes(job, unit)
    healed = work.drifted and action != "none"
    extras = healed, work.drifted_by if healed else (), work.adopted
    return ObjectResult(unit.api_version, unit.ref, action, unit.result, file, line, changes, problems, *extras)


def unchecked_warnings(units: Iterable[Unit]) -> list[Problem]:
    """One for each kind that had no schema, at its first object."""
    unchecked = [unit.desired.manifest for unit in units if unit.desired and not unit.checked and not unit.broken]
    counts = Counter((manifest.api_version, manifest.kind) for manifest in unchecked)
    firsts = {(manifest.api_version, manifest.kind): manifest for manifest in reversed(unchecked)}
    return [
        warning(
            "NoSchema",
            f"{count} {kind}.{group_of(api_version) or 'core'} {'object was' if count == 1 else 'objects were'} "
            "checked only for metadata; to check the rest, put the CRD in the repository or under `schemas:`",
            "kind",
            **firsts[api_version, kind].document.locate("kind")._asdict(),
        )
        for (api_version, kind), count in counts.items()
    ]


def pointer_warnings(units: Iterable[Unit]) -> list[Problem]:
    """One for all the objects with which Flux or Argo CD would deploy something else."""
    pointers = [unit.desired.manifest for unit in units if unit.desired and unit.ref.group_kind in _POINTERS]
    if not pointers:
        return []
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(found.kind for found in pointers).items())
    message = f"Flux's and Argo CD's own objects ({kinds}) are only applied: the paths they point at were not checked"
    return [warning("NotFollowed", message, "kind", **pointers[0].document.locate("kind")._asdict())]


def alternative_warnings(units: Iterable[Unit]) -> list[Problem]:
    """One for the two directories that share the most objects, as those of two clusters do."""
    pairs = Counter(
        _parting(unit.desired.manifest.file, problem.file)
        for unit in units
        if unit.desired
        for problem in unit.desired.problems
        if problem.reason == "Duplicate" and problem.file
    )
    for pair, count in pairs.most_common():
        if pair and count > 1:
            choices = " or ".join(f"--path {directory}" for directory in pair)
            message = f"{count} objects are in both {' and '.join(pair)}; if these are alternatives, use {choices}"
            return [warning("OverlaysCollide", message)]
    return []


def _parting(first: str, second: str) -> tuple[str, str] | None:
    """The two directories at which the files' paths part, if there are such."""
    above = ""
    for one, other in zip(first.split("/")[:-1], second.split("/")[:-1], strict=False):
        if one != other:
            return above + one, above + other
        above += f"{one}/"
    return None


def _changes(job: Job, unit: Unit) -> tuple[Change, ...]:
    assert unit.work
    hide_own = _is_encrypted(job, unit)
    hide_children = hide_own or hides_children(unit)
    touched = unit.work.touched | ({unit.ref: unit.work.refused} if unit.work.refused else {})
    return tuple(
        change
        for ref in sorted(touched, key=lambda ref: (ref != unit.ref, ref))
        for change in diff(*touched[ref], *((None, hide_own) if ref == unit.ref else (str(ref), hide_children)))
    )


def _is_encrypted(job: Job, unit: Unit) -> bool:
    return bool(unit.desired and unit.desired.manifest.encrypted) or job.memory(unit).encrypted


def _located(job: Job, unit: Unit, problem: Problem) -> Problem:
    problem = redacted(unit, problem)
    if problem.file is not None:
        return problem
    if problem is unit.verdict and unit.result == "progressing" and problem.field is None:
        file, line = unit.place  # a big rollout has thousands of these, and a column would mean parsing each one's file
        return replace(problem, file=file, line=line)
    subject = job.units.get(problem.subject) if problem.subject else unit
    if subject and subject.desired:
        return replace(problem, subject=None, **subject.desired.manifest.document.locate(problem.field)._asdict())
    if unit.desired:  # the field is in an object that is not in Git
        return replace(problem, subject=None, **unit.desired.manifest.document.locate(None)._asdict())
    file, line = unit.place
    return replace(problem, subject=None, file=file, line=line)
