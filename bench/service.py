"""A running `gitops run`, and what it costs to leave it running."""

import os
import re
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

from bench import repositories
from bench.measure import Gitops, print_table
from tests.support.command import EXECUTABLE
from tests.support.processes import background, eventually


class Service(ExitStack):
    def __init__(self, gitops, folder, interval):
        super().__init__()
        self._log = folder / f"service-{interval}.log"
        command = [EXECUTABLE, "run", *gitops.flags, "--interval", interval, "--verbose"]
        self.process = self.enter_context(background(command, self._log, env=gitops.env))

    def idle_polls(self, count):
        """Wait for this many more polls that find nothing new, and give the process's CPU seconds for each."""
        seen, before = self._idle(), self._cpu_seconds()
        eventually(lambda: self._idle() >= seen + count, "idle polls", 600)
        return (self._cpu_seconds() - before) / (self._idle() - seen)

    def megabytes(self):
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])) / 1e3

    def _idle(self):
        return len(re.findall(r'"event": ?"idle"', self._log.read_text()))

    def _cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")  # user and system, its children's too


def run(folder):
    gitops = Gitops(folder, repositories.platform(folder / "repo", 1000).path)
    rows = []
    with Service(gitops, folder, interval="100ms") as service:
        for polls, more in ((100, 100), (600, 500), (1100, 500)):
            service.idle_polls(more)
            with closing(sqlite3.connect(folder / "state.db")) as database:
                pages = database.execute("PRAGMA page_count").fetchone()[0]
            rows.append([f"{polls:,}", f"{service.megabytes():.1f} MB", f"{pages:,} pages"])
    print_table("A service left running, with 1,000 objects", ["idle polls", "memory", "store"], rows)
