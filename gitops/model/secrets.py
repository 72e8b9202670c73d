"""Which values of an object are secret, and how they are hidden."""

import difflib
import functools
import re
from collections.abc import Iterator
from typing import Any

from gitops.model.directives import LAST_APPLIED
from gitops.model.identity import Object

HIDDEN = "***"
_NAMING_FIELDS = ("apiVersion", "kind", "metadata", "status")
_URL_PASSWORD = re.compile(r"""(://[^/:@\s"']*+:)[^/\s"']+(?=@)""")
_URL_TOKEN = re.compile(r"""([?&](?i:[a-z_-]{0,20}(?:token|password|secret|signature|api_?key)|sig)=)[^&#\s"']+""")


def masked(body: Object, *, everything: bool = False) -> Object:
    """A copy of the same shape with secret values hidden, also in URLs and in Secrets that it embeds.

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
    if isinstance(value, str):
        return has_url_credentials(value)
    return isinstance(value, list) and any(map(holds_secret, value))


def has_url_credentials(text: str) -> bool:
    return "://" in text and bool(_URL_PASSWORD.search(text) or _URL_TOKEN.search(text))


@functools.lru_cache(256)
def is_like_secret(kind: str) -> bool:
    """A slip in the kind is refused, but the values are no less secret."""
    return len(kind) < 9 and difflib.SequenceMatcher(None, kind.lower(), "secret").ratio() > 0.75


def without_values_of(body: Object, text: str) -> str:
    """The text, less any value of a decrypted object that it quotes."""
    quoted = {str(leaf) for leaf in _hidden_leaves(body, masked(body, everything=True))} - {""}
    for value in sorted(quoted, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.\[]){re.escape(value)}(?![\w\]])", HIDDEN, text)
    return text


def _is_secret(value: Object) -> bool:
    if not isinstance(kind := value.get("kind"), str):
        return False
    return "stringData" in value or (is_like_secret(kind) and ("data" in value or "metadata" in value))


def _mask_secrets(value: Any) -> Any:
    if isinstance(value, list):
        return [_mask_secrets(item) for item in value]
    if isinstance(value, str) and has_url_credentials(value):
        return _URL_TOKEN.sub(rf"\1{HIDDEN}", _URL_PASSWORD.sub(rf"\1{HIDDEN}", value))
    if not isinstance(value, dict):
        return value
    # Of a Secret, hide all but the fields known to be harmless: a misspelt `stringdata` holds values too.
    harmless = (*_NAMING_FIELDS, "type", "immutable") if _is_secret(value) else value
    return {
        key: _mask_secrets(item) if key in harmless and key != LAST_APPLIED else _hide(item)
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
