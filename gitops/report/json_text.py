"""JSON as the commands print it."""

import json
from typing import Any

import orjson


def json_text(document: Any) -> str:
    try:
        return orjson.dumps(document, option=orjson.OPT_INDENT_2).decode()
    except orjson.JSONEncodeError:
        # orjson is ten times quicker, but refuses integers past 64 bits and file names that are not UTF-8.
        return json.dumps(document, indent=2)
