"""Equality of JSON data."""

from typing import Any

import orjson


def canonical(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)


def same(left: Any, right: Any) -> bool:
    """Like ==, except that true is not 1."""
    return left is right or (left == right and canonical(left) == canonical(right))
