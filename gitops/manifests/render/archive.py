"""Packaged charts, and keeping helm from following a values schema out of one."""

import gzip
import io
import posixpath
import tarfile
import zlib
from typing import Any

import orjson

from gitops.manifests import limits
from gitops.model.problem import Refused, error

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_KNOWN_DIALECTS = tuple(f"{scheme}://json-schema.org/" for scheme in ("http", "https"))
_MOST_NESTED = 5


def unpack(archive: bytes) -> dict[str, bytes]:
    """The files by their paths inside the chart. Links are left out. Raises Refused."""
    files = {}
    try:
        packed = gzip.GzipFile(fileobj=io.BytesIO(archive)).read(limits.DOWNLOAD_BYTES + 1)
        if len(packed) > limits.DOWNLOAD_BYTES:
            raise Refused(
                error("LimitExceeded", f"the chart is over {limits.DOWNLOAD_BYTES // limits.MIB} MiB unpacked")
            )
        with tarfile.open(fileobj=io.BytesIO(packed), mode="r:") as tar:
            for member in tar:
                parts = member.name.replace("\\", "/").split("/")
                if not parts[0] or ".." in parts or member.issparse():
                    raise Refused(error("RenderRefused", "the chart's archive has a path that leaves it"))
                if member.isfile() and len(parts) > 1 and (stream := tar.extractfile(member)):
                    files[posixpath.normpath("/".join(filter(None, parts[1:])))] = stream.read()
    except (OSError, EOFError, tarfile.TarError, zlib.error) as failure:
        raise Refused(error("RenderFailed", f"this is not a packaged chart: {failure}")) from None
    return files


def without_remote_schemas(name: str, data: bytes, depth: int = 0) -> bytes:
    """A chart's file, changed only if helm would fetch a URL or read another file for it. Raises Refused."""
    if posixpath.basename(name) == "values.schema.json" and data.strip():
        try:
            schema = orjson.loads(data.removeprefix(b"\xef\xbb\xbf"))
            local = _local_only(schema)
            return data if local == schema else orjson.dumps(local)
        except (ValueError, TypeError, RecursionError):
            raise Refused(error("InvalidSyntax", f"{posixpath.basename(name)} is not valid JSON")) from None
    if not (name.endswith(".tgz") and "charts" in name.split("/")[-2:-1]):
        return data
    if depth > _MOST_NESTED:
        raise Refused(error("LimitExceeded", f"packaged charts are nested more than {_MOST_NESTED} deep"))
    files = unpack(data)
    cleaned = {path: without_remote_schemas(path, content, depth + 1) for path, content in files.items()}
    return data if cleaned == files else _pack(cleaned)


def _local_only(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_local_only(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {key: _local_only(value) for key, value in schema.items() if not _points_away(key, value)}


def _points_away(key: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    return not value.startswith(_KNOWN_DIALECTS) if key == "$schema" else key in _REFERENCES and value[:1] != "#"


def _pack(files: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for path, data in files.items():
            member = tarfile.TarInfo(f"chart/{path}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return gzip.compress(packed.getvalue(), mtime=0)
