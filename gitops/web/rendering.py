"""The templates, and the functions that they call. Whatever a template prints is escaped and printable."""

import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request

from gitops.model.clock import timestamp
from gitops.model.identity import Object, Ref
from gitops.report import wording
from gitops.report.diff import diff_lines
from gitops.report.plain import cut_end, printable
from gitops.report.problems import source_lines
from gitops.web import links
from gitops.web.runs import RESULTS
from gitops.web.standing import notices_of, source_of

_TONES = {
    "good": ("succeeded", "synced", "+"),
    "bad": ("failed", "blocked", "error", "-"),
    "warn": ("stale", "suspended", "interrupted", "kept", "warning", "Warning"),
    "busy": ("running", "progressing"),
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def render(template: str, request: Request, **context: Any) -> str:
    def here(**changes: object) -> str:
        """This address with other parameters. It starts again at the first page unless `page` is given."""
        return links.with_query(
            quote(request.scope["path"], errors="replace"), **{**request.query_params, "page": None, **changes}
        )

    name = request.path_params.get("environment")
    return _templates.get_template(template).render(context, here=here, query=request.query_params, name=name)


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    return next((f"{seconds // size:.0f} {unit} ago" for unit, size in _UNITS if seconds >= size), "just now")


def _condition_tone(condition: Object) -> str:
    """For other types, True may be good news or bad."""
    if condition.get("type") not in ("Ready", "Synced", "Available", "Established"):
        return "quiet"
    return {"True": "good", "False": "bad"}.get(str(condition.get("status")), "busy")


def _prose(text: str) -> Markup:
    """Keeps line breaks, which `printable` would write as escapes."""
    return Markup("\n").join(map(printable, text.strip().splitlines()))


def _yaml_lines(value: Any) -> list[str]:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=120).splitlines()


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    finalize=lambda value: (
        printable(str(value)) if isinstance(value, str | Ref) and type(value) is not Markup else value
    ),
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    links=links,
    wording=wording,
    results=RESULTS,
    diff_lines=diff_lines,
    source_lines=source_lines,
    notices_of=notices_of,
    source_of=source_of,
)
_templates.filters.update(
    ago=_ago,
    condition_tone=_condition_tone,
    cut=cut_end,
    number="{:,}".format,
    prose=_prose,
    ref=Ref._make,
    timestamp=timestamp,
    tone=lambda word: _TONE_OF.get(word, "quiet"),
    yaml_lines=_yaml_lines,
)
