"""What the operator gives for reaching remotes, and the limits on doing so."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gitops.model.clock import time_limit
from gitops.net.urls import Remote

SILENCE_SECONDS = 20.0
Token = str | Callable[[], str | None] | None  # a function, for one that is short-lived


@dataclass(frozen=True, slots=True)
class Access:
    cache: Path
    home: Remote | None  # the operator's own remote: its host needs no guard, and only its origin gets credentials
    token: Token = field(repr=False)
    ssh_key: str | None
    allow_hosts: Sequence[str]
    seconds: float

    def login(self, remote: Remote) -> tuple[str, str] | None:
        """The HTTP user name and password for the remote."""
        if remote.password:
            return remote.user or "", remote.password
        if self.home and self.home.origin == remote.origin:
            token = self.token() if callable(self.token) else self.token
            if password := self.home.password or (token or "").strip():
                return self.home.user or "x-access-token", password  # GitHub wants this name; the others take any
            remote = self.home
        return (remote.user, "") if remote.user else None  # https://TOKEN@host

    def is_home(self, remote: Remote) -> bool:
        return self.home is not None and self.home.address == remote.address


class Deadline:
    """The time for one fetch, from waiting for the clone to the last byte."""

    def __init__(self, seconds: float) -> None:
        self.seconds = time_limit("GITOPS_GIT_TIMEOUT", seconds)
        self._end = time.monotonic() + self.seconds

    def left(self) -> float:
        return max(self._end - time.monotonic(), 0)
