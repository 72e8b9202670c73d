"""Cuts a file into its documents before parsing, as kubectl does, so that one bad document spoils no other."""

import json
import re
from typing import NamedTuple

from yaml.reader import Reader, ReaderError

from gitops.model.problem import Refused, error

_SEPARATOR = re.compile(r"\n(?=---[ \t\n])")
_ONLY_DIRECTIVES = re.compile(r"(?:[ \t]*(?:#.*)?\n)*+(?:%(?:YAML|TAG) .*\n(?:[ \t]*(?:#.*)?\n)*+)++")
_CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.MULTILINE)
_LFS_POINTER = "version https://git-lfs.github.com/spec/"
_BLANK = re.compile(r"[ \t\n]*")
_SYNTAX_ONLY = json.JSONDecoder(parse_int=len, parse_float=len, object_pairs_hook=len, parse_constant=int)


class Chunk(NamedTuple):
    text: str
    offset: int  # the number of lines above it
    is_json: bool = False


class _Decoder(Reader):
    def check_printable(self, data: str) -> None:
        """Left to the parser of each document: JSON allows characters that YAML does not."""


def decode(data: bytes) -> str:
    """A file's text, in lines that each end with a line feed. Raises Refused."""
    try:
        text: str = _Decoder(data).buffer
    except ReaderError as failure:
        above = data[: failure.position].decode(failure.encoding, "replace").split("\n")
        message = f"the file is not valid {failure.encoding.upper()}; save it as UTF-8"
        raise Refused(error("InvalidEncoding", message, line=len(above), column=len(above[-1]) + 1)) from None
    text = text.removesuffix("\0").removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return text if text.endswith("\n") else f"{text}\n"


def refuse_lfs_pointer(start: str) -> None:
    if start.startswith(_LFS_POINTER):
        message = "this is a Git LFS pointer, not the file's content; commit the file itself, outside LFS"
        raise Refused(error("LfsPointer", message, line=1, column=1))


def split(text: str) -> list[Chunk]:
    """Raises Refused where nothing in the file can be trusted."""
    refuse_lfs_pointer(text)
    if ("<<<<<<<" in text or ">>>>>>>" in text) and (marker := _CONFLICT.search(text)):
        line = text.count("\n", 0, marker.start()) + 1
        raise Refused(error("MergeConflict", "a merge conflict marker; finish the merge", line=line, column=1))
    return _json_chunks(text) or _yaml_chunks(text)


def _yaml_chunks(text: str) -> list[Chunk]:
    # Files that were joined with `cat` keep their byte order marks.
    pieces = _SEPARATOR.split(text.replace("---\n\ufeff", "---\n").replace("\n\ufeff---", "\n---").removesuffix("\n"))
    if len(pieces) > 1 and _ONLY_DIRECTIVES.fullmatch(f"{pieces[0]}\n"):
        pieces[:2] = ["\n".join(pieces[:2])]
    if pieces[-1].endswith("\n---"):
        pieces[-1] = pieces[-1].removesuffix("\n---")
    chunks, offset = [], 0
    for piece in pieces:
        chunks.append(Chunk(f"{piece}\n", offset))
        offset += piece.count("\n") + 1
    return chunks


def _json_chunks(text: str) -> list[Chunk]:
    """The values of a JSON stream. Nothing if the text is not one, since it may still be YAML."""
    chunks: list[Chunk] = []
    start = offset = 0
    while (value := _skip_blank(text, start)) < len(text):
        if text[value] not in "{[":
            return []
        try:
            _, end = _SYNTAX_ONLY.raw_decode(text, value)
        except (ValueError, RecursionError):
            return []
        chunks.append(Chunk(text[start:end], offset, is_json=True))
        start, offset = end, offset + text.count("\n", start, end)
    return chunks


def _skip_blank(text: str, start: int) -> int:
    blank = _BLANK.match(text, start)
    return blank.end() if blank else start
