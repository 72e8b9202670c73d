"""The routes. Each view is served twice: as a page, and as JSON under /api/v1."""

from collections.abc import Callable
from pathlib import Path

from prometheus_client import CollectorRegistry
from starlette.applications import Starlette
from starlette.convertors import IntegerConvertor, register_url_convertor
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gitops.model.report import SCHEMA
from gitops.report.json_text import json_text
from gitops.web import service
from gitops.web.access import Access
from gitops.web.rendering import render
from gitops.web.views import View, Views
from state.errors import StoreError
from state.rows import Json
from state.store import Store

_API = "/api/v1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",  # a signed address must not travel on to the forge
    "Cache-Control": "no-store",
}


class _RunNumber(IntegerConvertor):
    regex = "[0-9]{1,18}"


register_url_convertor("run_number", _RunNumber())


def application(
    store: Store,
    access: Access,
    ready: Callable[[], bool],
    on_webhook: service.OnWebhook | None,
    registry: CollectorRegistry | None,
) -> ASGIApp:
    def endpoint(view_of: Callable[[Request], View]) -> Callable[[Request], Response]:
        def respond(request: Request) -> Response:
            signature = access.admit(request)
            view = view_of(request)
            if _wants_json(request):
                return _json(view.document())
            return HTMLResponse(render(view.template, request, signature=signature, **view.context))

        return respond

    views = Views(store)
    paths = {
        "": views.environments,
        "/{environment}": views.environment,
        "/{environment}/runs": views.environment,
        "/{environment}/runs/{run:run_number}": views.run,
        "/{environment}/objects": views.objects,
        "/{environment}/object": views.object,
        "/{environment}/events": views.events,
    }
    routes = [
        *(Route(path, endpoint(views.environments)) for path in ("/", _API, f"{_API}/")),
        *(Route(f"{root}/environments{path}", endpoint(view)) for root in ("", _API) for path, view in paths.items()),
        *service.routes(store, access, ready, on_webhook, registry),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    return _with_headers(Starlette(routes=routes, exception_handlers={HTTPException: _refusal, StoreError: _refusal}))


def _wants_json(request: Request) -> bool:
    return bool(request.scope["path"].startswith((_API, "/webhook")))


def _json(document: Json, status: int = 200) -> Response:
    return Response(json_text({"schema": SCHEMA, **document}), status, media_type="application/json")


def _refusal(request: Request, failure: Exception) -> Response:
    refused = failure if isinstance(failure, HTTPException) else HTTPException(503, str(failure))
    if _wants_json(request):
        response = _json({"error": refused.detail}, refused.status_code)
    else:
        response = HTMLResponse(render("refusal.html", request, refused=refused), refused.status_code)
    response.headers.update(refused.headers or {})
    return response


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await app(scope, receive, send_with_headers)

    return guarded
