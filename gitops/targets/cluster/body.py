"""From a manifest to what is sent."""

import base64
from collections.abc import Iterable, Sequence
from typing import Any

from gitops.model.directives import OWNER
from gitops.model.fieldpath import Step, parse_path
from gitops.model.identity import SECRET, Object, Ref, dig
from gitops.model.ownership import Owner
from gitops.targets.cluster.fieldsets import MISSING, entries, is_ours, leaves, our_fields, paths, steps_to, without
from gitops.targets.cluster.takeover import is_kubectl_apply

LABEL = "gitops.sync/environment"
"""Lets the server filter lists and watches. It proves nothing: only the owner mark does."""


def selector(owner: Owner) -> str:
    return f"{LABEL}={owner.id}"


def with_metadata(body: Object, **fields: Any) -> Object:
    return body | {"metadata": body["metadata"] | fields}


def without_keys(body: Object, *keys: str) -> Object:
    return {key: value for key, value in body.items() if key not in keys}


def prepared(body: Object, owner: Owner) -> Object:
    """With our label, and in the form that the server will store. What is malformed is left for it to refuse."""
    labels = body["metadata"].get("labels")
    if labels is None or isinstance(labels, dict):
        body = with_metadata(body, labels=(labels or {}) | {LABEL: owner.id})
    if body["kind"] == "ClusterRole" and body.get("aggregationRule") and body.get("rules") in ([], None):
        return without_keys(body, "rules")  # a controller fills them in, and emptying them would take rights away
    return _with_string_data_folded(body) if Ref.of(body).group_kind == SECRET else body


def _with_string_data_folded(secret: Object) -> Object:
    """The server would record us as managing `stringData`, which it never stores, so no key could be removed."""
    text, data = secret.get("stringData"), secret.get("data")
    if not isinstance(text, dict) or not isinstance(data, dict | None):
        return secret
    malformed = {key: value for key, value in text.items() if not isinstance(value, str | None)}
    encoded = {
        key: base64.b64encode((value or "").encode(errors="replace")).decode()
        for key, value in text.items()
        if key not in malformed
    }
    folded = without_keys(secret, "stringData")
    return (
        folded
        | ({"data": (data or {}) | encoded} if encoded else {})
        | ({"stringData": malformed} if malformed else {})
    )


def keeping_live_values(body: Object, live: Object, fields: Iterable[str]) -> Object:
    """The body with these fields as they are live or, where they are wholly someone else's by now, left out.

    Repeating another applier's value would make its next change a conflict with us.
    """
    ignored = [parse_path(field) for field in fields]
    if not ignored:
        return body
    if Ref.of(body).group_kind == SECRET:
        ignored = [("data", *steps[1:]) if steps[:1] == ("stringData",) else steps for steps in ignored]
    kept = body
    for steps in ignored:
        kept = _with_live_value(kept, live, steps)
    keepers = (entry for entry in entries(live) if not is_ours(entry) and not is_kubectl_apply(entry))
    theirs = {path for entry in keepers for path in leaves(entry.get("fieldsV1") or {})}
    places = filter(None, (steps_to(kept, path) for path in theirs - set(paths(our_fields(live)))))
    kept = without(kept, [steps for steps in places if any(_names(pattern, steps) for pattern in ignored)])
    return with_marks_of(body, kept)  # even if all labels or annotations are ignored


def with_marks_of(body: Object, kept: Object) -> Object:
    """`kept`, with the label and the owner mark that `body` has."""
    for section, key in (("labels", LABEL), ("annotations", OWNER)):
        others = dig(kept, "metadata", section) or {}
        if (mark := dig(body, "metadata", section, key)) is not None and isinstance(others, dict):
            kept = with_metadata(kept, **{section: others | {key: mark}})
    return kept


def _names(pattern: Sequence[Step], steps: Sequence[Step]) -> bool:
    return len(pattern) == len(steps) and all(
        wanted in (step, "*") for wanted, step in zip(pattern, steps, strict=True)
    )


def _with_live_value(value: Any, live: Any, steps: Sequence[Step]) -> Any:
    if not steps:
        return live
    step, rest = steps[0], steps[1:]
    if isinstance(value, dict):
        there = live.get(step, MISSING) if isinstance(live, dict) else MISSING
        # A field that Git drops while ignoring it keeps its value too.
        taken = _with_live_value(value.get(step, {}), there, rest)
        if step not in value and rest and not taken:
            return value
        return {key: item for key, item in (value | {step: taken}).items() if item is not MISSING}
    if isinstance(value, list) and isinstance(live, list):
        twins = {index: _twin(item, index, live) for index, item in enumerate(value) if step in (index, "*")}
        return [
            item if twins.get(index, MISSING) is MISSING else _with_live_value(item, twins[index], rest)
            for index, item in enumerate(value)
        ]
    return value


def _twin(item: Any, index: int, live: list[Any]) -> Any:
    """An index is the manifest's. Live, a container may have moved behind an injected one."""
    if isinstance(item, dict) and "name" in item:
        return next((other for other in live if isinstance(other, dict) and other.get("name") == item["name"]), MISSING)
    return live[index] if index < len(live) else MISSING
