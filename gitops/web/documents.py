"""The JSON of /api/v1. Times are RFC 3339."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gitops.model.clock import timestamp
from gitops.model.report import ObjectResult, Report
from gitops.record.objects import ChildView, ObjectView
from gitops.record.overview import Overview
from gitops.web.paging import Page
from gitops.web.standing import source_of
from state.rows import Event, Json, Key, ObjectChange, Record, Run


def listing(page: Page[Any], document_of: Callable[[Any], Json]) -> Json:
    return {"items": [document_of(item) for item in page.items], **page.to_json()}


def environment(standing: Overview) -> Json:
    info, binding = standing.environment, standing.environment.binding or {}
    return {
        "name": info.name,
        "state": standing.state,
        "stale": standing.stale,
        "suspended": info.suspended,
        "pinned": info.pinned,
        "warnings": [problem.to_json() for problem in standing.warnings],
        "source": source_of(standing),
        "ref": binding.get("ref"),
        "target": binding.get("target"),
        "interval": info.interval,
        "polled_at": info.polled_at and timestamp(info.polled_at),
        "succeeded_at": info.succeeded_at and timestamp(info.succeeded_at),
        "latest_run": standing.latest and run(standing.latest),
        "running": standing.running and run(standing.running),
    }


def run(found: Run) -> Json:
    return {
        **found.summary,
        "number": found.number,
        "started_at": timestamp(found.started_at),
        "outcome": found.outcome,
    }


def run_with_report(found: Run, report: Report | None, page: Page[ObjectResult]) -> Json:
    """The report is as `-o json` prints it, but with one page of its objects."""
    shown = report and replace(report, objects=tuple(page.items)).to_json()
    whole = {"outcome": report.outcome, "counts": report.counts} if report else {}
    return {"run": run(found), "report": shown and shown | whole, **page.to_json()}


def record(found: Record) -> Json:
    source = {"file": found.file, "line": found.line}
    return {**_identity(found.key), "result": found.result, "revision": found.revision, "source": source}


def event(found: Event) -> Json:
    said = {"type": found.type, "reason": found.reason, "message": found.message, "count": found.times}
    return {**_identity(found.key), **said, "first_at": timestamp(found.first_at), "last_at": timestamp(found.last_at)}


def described(view: ObjectView, history: list[ObjectChange]) -> Json:
    return {
        **_identity(view.ref),
        **(record(view.record) if view.record else {"result": None, "revision": None, "source": None}),
        "problems": [problem.to_json() for problem in view.problems],
        "conditions": view.conditions,
        "children": [*map(_child, view.children)],
        "events": [*map(event, reversed(view.events))],
        "history": [*map(_change, history)],
        "live": view.live,
        "object": view.body,
    }


def _child(child: ChildView) -> Json:
    return {**_identity(child.ref), "children": [*map(_child, child.children)]}


def _change(change: ObjectChange) -> Json:
    return {name: value for name, value in change._asdict().items() if name != "key"} | {"at": timestamp(change.at)}


def _identity(key: Key) -> Json:
    group, kind, namespace, name = key
    return {"group": group, "kind": kind, "namespace": namespace or None, "name": name}
