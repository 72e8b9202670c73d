"""A sign of life during a long run."""

import os
import shutil
import threading
import time
from typing import Self, TextIO

from gitops.report.plain import cut_end, printable

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.1
_PIPED_SECONDS = 10.0
_ERASE_LINE = "\r\x1b[K"


class Progress:
    """Call it as `progress(stage, done, total)` from any thread, as often as you like.

    A thread of its own draws, so the clock moves on while the run waits for a server.
    """

    def __init__(self, stream: TextIO, quiet_seconds: float = _QUIET_SECONDS) -> None:
        self._stream = stream
        self._quiet_seconds = quiet_seconds
        self._latest: tuple[str, int, int | None] = ("working", 0, None)
        self._finished = threading.Event()
        self._drawer = threading.Thread(target=self._draw, name="progress", daemon=True)

    def __call__(self, stage: str, done: int = 0, total: int | None = None) -> None:
        self._latest = stage, done, total

    def __enter__(self) -> Self:
        self._drawer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        self._drawer.join()

    def _draw(self) -> None:
        started = time.monotonic()
        if self._finished.wait(self._quiet_seconds):
            return
        terminal = self._stream.isatty() and os.environ.get("TERM") != "dumb"
        while True:
            stage, done, total = self._latest
            count = f" {done:,}/{total:,}" if total else f" {done:,}" if done else ""
            line = f"{printable(stage)}{count} ({time.monotonic() - started:.0f}s)"
            self._write(
                _ERASE_LINE + cut_end(line, shutil.get_terminal_size().columns - 1) if terminal else line + "\n"
            )
            if self._finished.wait(_REDRAW_SECONDS if terminal else _PIPED_SECONDS):
                break
        if terminal:
            self._write(_ERASE_LINE)

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()
