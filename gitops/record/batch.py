"""A run's results as rows: only what differs from the last run."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from gitops.apply.freshness import Freshness, notes_of
from gitops.apply.job import Job
from gitops.apply.secrecy import hides_children
from gitops.apply.unit import Unit
from gitops.model.problem import errors
from gitops.model.report import ObjectResult, Report
from state.rows import Batch, Event, Json, ObjectChange, Record, Run

_PAST_TENSE = {"create": "Created", "update": "Updated", "delete": "Pruned"}
_LONGEST_MESSAGE = 2048


def object_rows(job: Job, freshness: Freshness, results: Mapping[Unit, ObjectResult]) -> Batch:
    sha = job.snapshot.revision.sha
    records, details, forgotten, changes = [], {}, [], []
    events: list[Event] = []
    for unit in job.units.values():
        item, old = results.get(unit), unit.record
        if unit.gone or unit.key != unit.ref:
            forgotten.append(unit.key)
        if item is None or not _may_differ(unit, item):
            continue
        if not unit.gone:
            record = _record(unit, item, freshness.fingerprint(unit), sha)
            if hides_children(unit) and (hidden := [list(child.slot[1]) for child in job.memory(unit).children]):
                record = record._replace(notes=(record.notes or {}) | {"hidden": hidden})
            records += [record] if record != old else []
            if unit.work and unit.work.memory not in (None, job.ledger.memory(unit.ref)):
                details[record.key] = job.memory(unit).to_json()
        news = old is None or old.result != item.result or unit.note("problems", []) != _problems(item)
        events += _events(unit, item, sha, news)
        if news or (item.action != "none" and not unit.broken) or item.drifted:
            changes.append(ObjectChange(unit.ref, item.action, item.result, item.drifted, _summary(item)))
    return Batch(records=records, details=details, forgotten=forgotten, events=events, changes=changes)


def intentions(units: Iterable[Unit], sha: str | None) -> list[Record]:
    """Records for objects that are about to be made, or made again under a new uid."""
    return [
        unit.record._replace(notes=(unit.record.notes or {}) | {"remaking": True})
        if unit.record
        else Record(unit.ref, unit.api_version, None, "progressing", sha, *unit.place, "", {"new": True})
        for unit in units
    ]


def with_run(batch: Batch, report: Report, started: float) -> Batch:
    assert report.run is not None
    summary = {
        "revision": report.revision._asdict(),
        "counts": report.counts,
        "seconds": report.seconds,
        "cause": first_cause(report),
        "stopped": report.stopped,
    }
    run = Run(report.run, started, report.revision.sha, report.outcome, summary)
    return replace(batch, run=run, report=report.to_json())


def first_cause(report: Report) -> str | None:
    causes = ((item, problem) for item, problem in report.all_problems() if problem.severity == "error")
    item, problem = min(causes, key=lambda cause: cause[1].reason == "Blocked", default=(None, None))
    if problem is None:
        return None
    subject = str(item.ref) if item else problem.file
    return f"{subject}: {problem.message}" if subject and not problem.message.startswith(subject) else problem.message


def _may_differ(unit: Unit, item: ObjectResult) -> bool:
    old = unit.record
    return bool(unit.work or item.problems or not old or (old.notes and "problems" in old.notes)) or (
        old is not None and (old.file, old.line, old.result) != (item.file, item.line, item.result)
    )


def _record(unit: Unit, item: ObjectResult, fingerprint: str, sha: str | None) -> Record:
    old = unit.record
    unchanged = old and old.result == item.result and old.fingerprint.partition(".")[0] == unit.spec
    revision = old.revision if old and unchanged and (item.action == "none" or item.drifted or unit.broken) else sha
    notes = notes_of(unit, item.problems)
    return Record(unit.ref, item.api_version, unit.uid, item.result, revision, item.file, item.line, fingerprint, notes)


def _problems(item: ObjectResult) -> list[Json]:
    return [problem.to_json() for problem in item.problems]


def _events(unit: Unit, item: ObjectResult, sha: str | None, news: bool) -> Iterator[Event]:
    for problem in item.problems:
        if problem.severity == "error" or (news and item.result == "kept"):
            yield Event(unit.ref, "Warning", problem.reason, problem.message[:_LONGEST_MESSAGE])
    if item.drifted:
        yield Event(unit.ref, "Normal", "DriftHealed", _summary(item._replace(problems=())))
    elif item.action != "none" and not unit.broken:
        reason = "Adopted" if item.adopted else _PAST_TENSE[item.action]
        yield Event(unit.ref, "Normal", reason, f"{reason} by {sha[:7]}" if sha else reason)
    if unit.work and not unit.broken and (item.action != "none" or news):
        yield from (Event(unit.ref, "Normal", *event) for event in unit.work.events)


def _summary(item: ObjectResult) -> str:
    if cause := next(iter(errors(item.problems) or item.problems), None):
        return cause.message[:_LONGEST_MESSAGE]
    if item.action != "update":
        return "deleted by someone else, and restored" if item.drifted else ""
    fields = list(dict.fromkeys(change.child or change.path for change in item.changes)) or ["the owner mark"]
    listed = ", ".join(fields[:5]) + (f" and {len(fields) - 5} more" if len(fields) > 5 else "")
    editors = f" by {', '.join(item.drifted_by)}" if item.drifted_by else ""
    return f"restored {listed} after a change{editors}" if item.drifted else listed
