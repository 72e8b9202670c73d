"""Values to store, and ways to look at a store from outside."""

import contextlib
import sqlite3
import subprocess
import sys
import textwrap

import psycopg

from state.rows import Batch, Event, LiveChanges, LiveObject, Message, ObjectChange, Record, Run


def key(name):
    return ("apps", "Deployment", "shop", name)


def record(name, result="synced"):
    return Record(key(name), "apps/v1", f"uid-{name}", result, "abc", "app.yaml", 3, "print", None)


def live(name, version=1, owners=()):
    return LiveObject(key(name), f"uid-{name}", version, owners, {"spec": {"name": name}}, {"gitops": {"spec": {}}})


def run(number, outcome="succeeded", sha="abc", dirty=False):
    return Run(number, 1000.0 + number, sha, outcome, {"revision": {"sha": sha, "dirty": dirty}})


def everything(names=("web", "db"), read_version=0):
    return Batch(
        binding={"repo": "."},
        live=LiveChanges(read_version, read_version + 1, [live(name) for name in names]),
        records=[record(name) for name in names],
        details={key(name): {"good": name} for name in names},
        events=[Event(key(name), "Normal", "Created", "created") for name in names],
        run=run(1),
        report={"objects": list(names)},
        changes=[ObjectChange(key(name), "create", "synced", False, "created") for name in names],
        messages=[Message("forge", "abc", "gitops/prod", {"state": "success"})],
    )


def contents(env):
    keys = sorted(item.key for item in env.records())
    return {
        "info": env.info(),
        "records": sorted(env.records()),
        "details": env.details(keys),
        "index": env.live_index(),
        "live": sorted(env.live_objects(keys)),
        "runs": env.runs(),
        "report": env.report(),
        "history": [env.object_history(found) for found in keys],
        "events": env.events(),
        "messages": env.latest_messages("forge"),
    }


def connect(location):
    if location.startswith("postgresql"):
        return contextlib.closing(psycopg.connect(location, autocommit=True))
    return contextlib.closing(sqlite3.connect(location, isolation_level=None))


def sql(location, statement):
    with connect(location) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@contextlib.contextmanager
def other_process(location, script):
    """Runs `script` with `env` open, in a process that the test talks to by lines."""
    preamble = (
        "import sys; from state.store import Store; from state.rows import *\n"
        "env = Store.open(sys.argv[1], 'write').environment('prod')\n"
    )
    command = [sys.executable, "-u", "-c", preamble + textwrap.dedent(script), location]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
