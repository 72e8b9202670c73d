"""What each address shows: a template's values, and the same data as a JSON document."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request

from gitops.model.identity import Ref
from gitops.record.objects import describe
from gitops.record.overview import Overview, overview, true_runs
from gitops.report.links import file_link
from gitops.web import documents
from gitops.web.paging import choice, page_of, search
from gitops.web.runs import FILTERS, RESULTS, Reports, filters_of, searched_text
from gitops.web.standing import overviews
from state.rows import Json, Run
from state.store import EnvironmentStore, Store

_EVENT_TYPES = ("Warning", "Normal")
_LATEST_EVENTS = 20_000


class View(NamedTuple):
    template: str
    context: dict[str, Any]
    document: Callable[[], Json]


class Views:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._reports = Reports(store)

    def environments(self, _: Request) -> View:
        found = overviews(self._store)
        return View("environments.html", {"standings": found}, lambda: {"items": [*map(documents.environment, found)]})

    def environment(self, request: Request) -> View:
        """With its runs."""
        environment, standing = self._find(request)
        runs = search(true_runs(environment, None), request.query_params, _run_text)
        page = page_of(runs, request.query_params)
        context = {"standing": standing, "page": page}
        return View(
            "runs.html",
            context,
            lambda: {"environment": documents.environment(standing), **documents.listing(page, documents.run)},
        )

    def run(self, request: Request) -> View:
        environment, standing = self._find(request)
        number, query = request.path_params["run"], request.query_params
        run = next((found for found in true_runs(environment, 1, number + 1) if found.number == number), None)
        if run is None:
            raise HTTPException(404, f"There is no run {number}. Old runs are not kept.")
        found = self._reports.of(environment.name, run)
        objects = found.objects if found else []
        if wanted := choice(query, "filter", FILTERS):
            objects = [item for item in objects if wanted in filters_of(item)]
        page = page_of(search(objects, query, searched_text), query)
        context = {
            "run": run,
            "standing": standing,
            "found": found,
            "page": page,
            "filters": FILTERS,
            "source": _source(standing, run),
        }
        return View("run.html", context, lambda: documents.run_with_report(run, found.report if found else None, page))

    def objects(self, request: Request) -> View:
        environment, standing = self._find(request)
        query = request.query_params
        records = environment.records()
        counts = Counter(record.result for record in records)
        if wanted := choice(query, "filter", RESULTS):
            records = [record for record in records if record.result == wanted]
        records = search(records, query, lambda record: f"{Ref(*record.key)} {record.file or ''}")
        page = page_of(sorted(records, key=lambda record: (RESULTS.index(record.result), record.key[1:])), query)
        source = _source(standing, standing.latest)
        context = {"standing": standing, "page": page, "counts": counts, "source": source}
        return View("objects.html", context, lambda: documents.listing(page, documents.record))

    def object(self, request: Request) -> View:
        environment, standing = self._find(request)
        ref = Ref._make(request.query_params.get(part, "") for part in Ref._fields)
        if "group" not in request.query_params:  # people name an object without it, as the pages do
            groups = {record.key[0] for record in environment.records() if record.key[1:] == ref[1:]}
            if len(groups) > 1:
                raise HTTPException(400, f"Several API groups have {str(ref)!r}; give the group.")
            ref = ref._replace(group=min(groups, default=""))
        if (view := describe(environment, ref)) is None:
            raise HTTPException(404, f"The state store knows no object {str(ref)!r}.")
        history = environment.object_history(ref)
        latest = self._reports.of(environment.name, standing.latest) if standing.latest and view.problems else None
        context = {
            "standing": standing,
            "view": view,
            "history": history,
            "excerpts": latest.report.excerpts if latest else {},
            "source": _source(standing, standing.latest),
        }
        return View("object.html", context, lambda: documents.described(view, history))

    def events(self, request: Request) -> View:
        environment, standing = self._find(request)
        query = request.query_params
        events = environment.events(limit=_LATEST_EVENTS)[::-1]
        counts = Counter(event.type for event in events)
        if wanted := choice(query, "filter", _EVENT_TYPES):
            events = [event for event in events if event.type == wanted]
        page = page_of(search(events, query, lambda event: f"{Ref(*event.key)} {event.reason} {event.message}"), query)
        context = {"standing": standing, "page": page, "counts": counts, "filters": _EVENT_TYPES}
        return View("events.html", context, lambda: documents.listing(page, documents.event))

    def _find(self, request: Request) -> tuple[EnvironmentStore, Overview]:
        environment = self._store.environment(request.path_params["environment"])
        if (standing := overview(environment)) is None:
            raise HTTPException(404, f"There is no environment {environment.name!r}.")
        return environment, standing


def _run_text(run: Run) -> str:
    return f"{run.number} {run.outcome} {run.sha or ''} {run.summary.get('cause') or ''}"


def _source(standing: Overview, run: Run | None) -> Callable[[str | None, int | None], str | None] | None:
    """Links to lines on the forge. Uncommitted edits are not there."""
    if run is None or (run.summary.get("revision") or {}).get("dirty"):
        return None
    return partial(file_link, (standing.environment.binding or {}).get("web_url"), run.sha)
