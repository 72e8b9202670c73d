"""Addresses of the pages. Light to import: every sync that posts a status uses it."""

import hmac
import json
from urllib.parse import quote, urlencode

from gitops.model.identity import Ref

SIGNATURE = "signature"


def run_link(base_url: str, environment: str, run: int, token: str | None) -> str:
    """With a token, the link opens that one run and nothing else."""
    link = base_url.rstrip("/") + run_path(environment, run)
    token = (token or "").strip()
    return with_query(link, **{SIGNATURE: run_signature(environment, run, token)}) if token else link


def run_signature(environment: str, run: int, token: str) -> str:
    signed = json.dumps(["run", environment, run]).encode()
    return hmac.digest(token.encode(errors="surrogateescape"), signed, "sha256")[:16].hex()


def environment_path(environment: str) -> str:
    return f"/environments/{quote(environment, safe='', errors='replace')}"


def run_path(environment: str, run: int) -> str:
    return f"{environment_path(environment)}/runs/{run}"


def object_path(environment: str, ref: Ref) -> str:
    """The identity goes in the query, because a refused object's name may be anything: `..`, or hold a slash."""
    return with_query(f"{environment_path(environment)}/object", **ref._asdict())


def with_query(path: str, /, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value}, errors="replace")
    return f"{path}?{query}" if query else path
