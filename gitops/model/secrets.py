"""Which values of an object are secret, and how they are hidden."""

import re
from collections.abc import Iterator
from typing import Any

from gitops.model.identity import Object

HIDDEN = "***"
_VALUE_FIELDS = ("data", "stringData")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_NAMING_FIELDS = ("apiVersion", "kind", "metadata", "status")


def masked(body: Object, *, everything: bool = False) -> Object:
    """A copy of the same shape with secret values hidden, also in Secrets that another object embeds.

    `everything` is for a decrypted object, where any value may have been the encrypted one.
    """
    if not everything:
        shown: Object = _mask_secrets(body)
        return shown
    shown = {key: value if key in _NAMING_FIELDS else _hide(value) for key, value in body.items()}
    if isinstance(metadata := body.get("metadata"), dict):
        shown["metadata"] = metadata | {
            key: _hide(metadata[key]) for key in ("labels", "annotations") if key in metadata
        }
    return shown


def holds_secret(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_secret(value) or any(map(holds_secret, value.values()))
    return isinstance(value, list) and any(map(holds_secret, value))


def without_values_of(body: Object, text: str) -> str:
    """The text, less any value of a decrypted object that it quotes."""
    quoted = {str(leaf) for leaf in _hidden_leaves(body, masked(body, everything=True))} - {""}
    for value in sorted(quoted, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.\[]){re.escape(value)}(?![\w\]])", HIDDEN, text)
    return text


def _is_secret(value: Object) -> bool:
    # In any case, because `kind: secret` is refused but its values are no less secret.
    return str(value.get("kind")).lower() == "secret" and any(key in value for key in (*_VALUE_FIELDS, "metadata"))


def _mask_secrets(value: Any) -> Any:
    if isinstance(value, list):
        return [_mask_secrets(item) for item in value]
    if not isinstance(value, dict):
        return value
    # Of a Secret, hide all but the fields known to be harmless: a misspelt `stringdata` holds values too.
    harmless = (*_NAMING_FIELDS, "type", "immutable") if _is_secret(value) else value
    return {
        key: _mask_secrets(item) if key in harmless and key != _LAST_APPLIED else _hide(item)
        for key, item in value.items()
    }


def _hide(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _hide(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_hide(item) for item in value]
    return None if value is None else HIDDEN


def _hidden_leaves(value: Any, shown: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _hidden_leaves(item, shown[key])
    elif isinstance(value, list):
        for item, shown_item in zip(value, shown, strict=True):
            yield from _hidden_leaves(item, shown_item)
    elif shown == HIDDEN:
        yield value
