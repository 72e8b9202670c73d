"""The commit statuses that a report calls for."""

import hashlib

from gitops.model.problem import Problem, errors
from gitops.model.report import CommitStatus, ObjectResult, Outcome, Report, State
from gitops.report import wording
from gitops.report.plain import cut_end, cut_middle, one_line, printable

_MOST_OBJECTS = 20
_LONGEST = 255  # of a context or a description; a forge that takes less cuts again
_WORD_LIMITS = (80, 50, 32)
_STATES: dict[Outcome, State] = {"succeeded": "success", "failed": "failure", "progressing": "pending"}


def commit_statuses(report: Report, *, preview: bool = False) -> list[CommitStatus]:
    """One for each failing object, then the summary. A preview has only its summary; uncommitted edits have none."""
    failing = sorted(filter(wording.is_failing, report.objects), key=_cause_order)
    if preview:
        state: State = "failure" if report.outcome == "failed" else "success"
        context = f"{summary_context(report.environment)}/plan"
        return [CommitStatus(context, state, _describe(report, wording.totals(report), failing))]
    if report.revision.dirty or (report.stopped and not report.revision.sha):
        return []
    own: dict[str, CommitStatus] = {}  # by folded context: GitHub ignores case, and a context names no API group
    for item in failing[:_MOST_OBJECTS]:
        context = object_context(report.environment, item)
        own.setdefault(context.lower(), CommitStatus(context, "failure", fit(_object_cause(item), _LONGEST)))
    description = _describe(report, _results(report, unlisted=len(failing) - len(own)), failing)
    return [*own.values(), CommitStatus(summary_context(report.environment), _STATES[report.outcome], description)]


def summary_context(environment: str) -> str:
    return f"gitops/{environment}"


def object_context(environment: str, item: ObjectResult) -> str:
    context = printable(f"{summary_context(environment)}/{item.ref}")
    if len(context) <= _LONGEST:
        return context
    digest = hashlib.sha256(context.encode()).hexdigest()[:8]
    return cut_end(context, _LONGEST - len(digest)) + digest


def fit(description: str, limit: int) -> str:
    """Shorten long paths, names and values before cutting the end, so that the cause survives."""
    for longest in _WORD_LIMITS:
        if len(description) > limit:
            description = " ".join(cut_middle(word, longest) for word in description.split(" "))
    return cut_end(description, limit)


def _cause_order(item: ObjectResult) -> tuple[bool, str, int, str]:
    return item.result == "blocked", item.file or "", item.line or 0, str(item.ref)


def _results(report: Report, unlisted: int) -> str:
    """Counts that a later run of the same commit repeats, so no actions, and nothing that is now deleted."""
    if report.stopped:
        return "Could not run"
    synced = sum(item.result == "synced" and item.action != "delete" for item in report.objects)
    words = [*wording.result_counts(report), f"{synced:,} synced"]
    return ", ".join(words + ([f"{unlisted:,} more not listed"] if unlisted else []))


def _describe(report: Report, counts: str, failing: list[ObjectResult]) -> str:
    head = f"{counts} (embedded)" if report.target == "embedded" else counts
    waiting = [item for item in report.objects if item.result == "progressing"]
    if general := errors(report.problems):
        head += f": {_located(None, general[0])}"
    elif culprits := failing or sorted(waiting, key=_cause_order):
        head += f": {_object_cause(culprits[0])} ({printable(str(culprits[0].ref))})"
    return fit("; ".join([head, *wording.caveats(report)]), _LONGEST)


def _object_cause(item: ObjectResult) -> str:
    problems = errors(item.problems) or item.problems
    if not problems:
        return item.result
    return _located(item, problems[0]) + (f" (and {len(problems) - 1} more)" if len(problems) > 1 else "")


def _located(item: ObjectResult | None, problem: Problem) -> str:
    file, line, _ = wording.source_of(item, problem)
    return ": ".join(filter(None, (wording.place(file, line), one_line(wording.cause(problem)))))
