"""Marked values, and a search for them in any disguise."""

import base64
import re
import zlib
from pathlib import Path

from tests.support.stores import query, table_names

# Each mark starts with its stem, so a value that is quoted in part is found too.
VALUE, CREDENTIAL = "zqxjkvw", "wvkjxqz"


def value(case):
    """What a Secret holds."""
    return f"{VALUE}-{case}"


def credential(case):
    """What the operator gives: unlike a value, it has no place even in live state."""
    return f"{CREDENTIAL}-{case}"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def _disguises(stem):
    for text in (stem.encode(), stem.upper().encode()):
        yield from (text, text.hex().encode(), " ".join(map(str, text)).encode())
        for lead in range(3):  # base64 depends on the offset; its ends depend on the neighbours, so they are cut
            yield base64.b64encode(bytes(lead) + text + b"-")[-(-lead * 4 // 3) : (lead + len(text) + 1) * 4 // 3]


def leaks(evidence, stems=(VALUE, CREDENTIAL)):
    """`evidence` is (where, text or bytes) pairs. Gives each distinct sighting, with the first place that has it."""
    pattern = re.compile(b"|".join(re.escape(form) for stem in stems for form in _disguises(stem)))
    found = {}
    for where, content in evidence:
        data = content if isinstance(content, bytes) else content.encode(errors="replace")
        for match in pattern.finditer(data):
            mark = re.match(rb"[\w+/=-]*", data[match.start() : match.start() + 40])[0]
            found.setdefault(mark, f"{where}: {data[max(match.start() - 150, 0) : match.end() + 50]!r}")
    return list(found.values())


def files_under(folder):
    return [(str(file), file.read_bytes()) for file in Path(folder).rglob("*") if file.is_file()]


def cells_of(store, but=()):
    """Every value of every table, with reports decompressed."""
    for table in sorted(set(table_names(store)) - set(but)):
        for row in query(store, f"SELECT * FROM {table}"):
            for cell in row:
                yield f"the table {table}", zlib.decompress(cell) if isinstance(cell, bytes) else str(cell)
