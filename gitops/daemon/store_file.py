"""Noticing that a SQLite store was deleted or replaced, as by `git clean`. SQLite goes on writing to the old file."""

import os

from gitops.model.problem import Problem, error


class StoreFile:
    """Made once the store is open. A store that is no file is never found wanting."""

    def __init__(self, location: str) -> None:
        self._path = os.path.expanduser(location.removeprefix("sqlite:///"))
        self._opened = self._identity()

    def problems(self) -> list[Problem]:
        if self._opened in (None, self._identity()):
            return []
        message = f"the state store {self._path} was deleted or replaced, so what is recorded now will be lost"
        return [error("StoreUnavailable", f"{message}; restart `gitops run`")]

    def _identity(self) -> tuple[int, int] | None:
        try:
            found = os.stat(self._path)
        except OSError:
            return None
        return found.st_dev, found.st_ino
