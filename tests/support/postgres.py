"""A real PostgreSQL on loopback."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from tests.support.processes import eventually, free_port
from tests.support.programs import programs

PASSWORD = "pg-password-marker"


class Postgres:
    """`with Postgres() as server:` then `server.new_database()` for each store."""

    def __init__(self):
        self.port = free_port()
        # Not under pytest's folder, which only its owner may enter: PostgreSQL refuses to run as root.
        self._folder = Path(tempfile.mkdtemp(prefix="gitops-postgres-"))
        self._options = {"cwd": self._folder}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
            self._options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._process = None

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD)
        (self._folder / "password").chmod(0o644)
        settings = ["--username=gitops", "--pwfile=password", "--auth=password", "--encoding=UTF8", "--locale=C"]
        subprocess.run(
            [programs() / "initdb", "--no-sync", *settings, "data"], check=True, stdout=subprocess.PIPE, **self._options
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        settings = ["--listen_addresses=127.0.0.1", f"--port={self.port}", "--unix_socket_directories=", "--fsync=off"]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [programs() / "postgres", "-D", "data", *settings], stdout=log, stderr=log, **self._options
            )
        eventually(self._accepts_connections, "PostgreSQL")

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait(60)

    def log(self):
        return (self._folder / "log").read_text()

    def url(self, database):
        return f"postgresql://gitops:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _accepts_connections(self):
        assert self._process.poll() is None, self.log()
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres"), connect_timeout=5):
            return True
        return False
