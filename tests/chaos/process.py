"""A `gitops` process, seen from outside."""

import contextlib
import json
import multiprocessing
import os
import threading
from pathlib import Path

from tests.chaos import victim
from tests.support.processes import eventually

PATIENCE = 400  # seconds. Far above every time limit of the product's, so only a hang reaches it
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload([victim.__name__])
_reaping = threading.Lock()  # multiprocessing loses an exit code that two threads ask for at once


class Process:
    """Its output goes through pipes, which a full disk does not stop."""

    def __init__(self, arguments, environment, tripwire=None):
        self.arguments, self._heard = arguments, [bytearray() for _ in range(3)]
        readers, writers = zip(*(_forks.Pipe(duplex=False) for _ in self._heard), strict=True)
        self._child = _forks.Process(target=victim.run, args=(arguments, environment, tripwire, *writers))
        with _reaping:
            self._child.start()
        self.pid = self._child.pid
        self._readers = [threading.Thread(target=_drain, args=pair) for pair in zip(readers, self._heard, strict=True)]
        for writer, reader in zip(writers, self._readers, strict=True):
            writer.close()
            reader.start()

    @property
    def code(self):
        """None while it runs; negative if a signal ended it."""
        with _reaping:
            return self._child.exitcode

    @property
    def out(self):
        return self._heard[0].decode()

    @property
    def err(self):
        return self._heard[1].decode(errors="replace")

    @property
    def notes(self):
        return {key: value for line in self._heard[2].split(b"\n")[:-1] for key, value in json.loads(line).items()}

    @property
    def report(self):
        """What a sync printed, if it lived to."""
        return json.loads(self.out) if self.arguments[0] == "sync" and self.code >= 0 and self.out else None

    @property
    def frozen(self):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return Path(f"/proc/{self.pid}/stat").read_text().rpartition(") ")[2][0] == "T"
        return False

    def signal(self, number):
        if self.code is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def wait(self):
        eventually(lambda: self.code is not None, f"gitops {self.arguments[0]} to end", PATIENCE)
        for reader in self._readers:
            reader.join()
        return self


def _drain(pipe, heard):
    with pipe:
        while chunk := os.read(pipe.fileno(), 1 << 16):
            heard += chunk
