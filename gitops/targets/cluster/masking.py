"""Keeping a Secret's values out of the server's texts, which quote what they were sent."""

import base64
import binascii
import json
import re
from collections.abc import Iterator
from typing import Any

from gitops.model.directives import LAST_APPLIED
from gitops.model.identity import Object, dig
from gitops.model.secrets import HIDDEN, masked

_SHORT = 6  # shorter values are masked only as whole words, or they would shred the message


def without_secrets(text: str, *objects: Object | None) -> str:
    """The text without the secret values of these objects, as written, encoded, decoded or quoted."""
    values = {value for body in objects if body is not None for value in _hidden(body, masked(body))}
    for form in sorted({form for value in values for form in _forms(value) if form in text}, key=len, reverse=True):
        pattern = re.escape(form) if len(form) >= _SHORT else rf"(?<![A-Za-z0-9]){re.escape(form)}(?![A-Za-z0-9])"
        text = re.sub(pattern, HIDDEN, text)
    return text


def without_last_applied(live: Object) -> Object:
    """kubectl's annotation is a copy of the whole manifest, a Secret's values included."""
    annotations = dig(live, "metadata", "annotations") or {}
    if LAST_APPLIED not in annotations:
        return live
    kept = {key: value for key, value in annotations.items() if key != LAST_APPLIED}
    return live | {"metadata": live["metadata"] | {"annotations": kept}}


def _hidden(value: Any, shown: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _hidden(item, shown[step])
    elif shown == HIDDEN:
        yield value if isinstance(value, str) else json.dumps(value)


def _forms(value: str) -> Iterator[str]:
    raw = value.encode(errors="replace")
    yield base64.b64encode(raw).decode() or HIDDEN
    try:
        decoded = base64.b64decode("".join(value.split()), validate=True)
    except (binascii.Error, ValueError):
        decoded = b""
    for data in filter(None, (raw, decoded)):
        yield " ".join(map(str, data)).join("[]")  # as Go prints bytes
        text = data.decode(errors="replace")
        for part in filter(None, {text, text.strip(), *map(str.strip, text.splitlines())}):
            quoted = json.dumps(part, ensure_ascii=False)[1:-1]
            yield from (part, quoted, json.dumps(part)[1:-1], repr(part)[1:-1], " ".join(part.split()) or part)
            yield re.sub("[<>&]", lambda found: f"\\u{ord(found[0]):04x}", quoted)  # as Go writes JSON
