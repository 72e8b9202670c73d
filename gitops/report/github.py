"""A report for GitHub Actions: an annotation for each problem, then the text for the job's log."""

import re

from gitops.model.report import Report
from gitops.report.findings import Finding, findings
from gitops.report.plain import printable
from gitops.report.text import render_text

_MESSAGE_ESCAPES = str.maketrans({"%": "%25"})  # line breaks are gone already
_PROPERTY_ESCAPES = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def render_github(report: Report, *, verbose: bool = False, path_prefix: str = "") -> str:
    annotations = [_annotation(found) for found in findings(report, path_prefix)]
    # The runner obeys `::name` after any indentation, and the older `##[name]` anywhere in a line.
    log = re.sub(r"(?m)^([^\S\n]*)::", r"\1: :", render_text(report, verbose=verbose))
    return "\n".join([*annotations, log]).replace("##[", "## [")


def _annotation(found: Finding) -> str:
    properties = {"file": found.path, "line": found.line, "col": found.column} if found.path else {}
    properties["title"] = found.problem.reason
    written = ",".join(
        f"{name}={printable(str(value)).translate(_PROPERTY_ESCAPES)}" for name, value in properties.items() if value
    )
    return f"::{found.problem.severity} {written}::{found.message.translate(_MESSAGE_ESCAPES)}"
