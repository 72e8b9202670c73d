"""`gitops run` as a process of its own, and what tests ask of it."""

import contextlib
import hmac
import json
import os
import signal
import subprocess

import httpx

from tests.support.clusters import config_map, manifest
from tests.support.processes import eventually

PATIENCE = 240
NEVER = "1h"  # an interval that no test waits out


def settings(value, name="settings"):
    return {f"{name}.yaml": config_map("default", name, {"value": str(value)})}


BROKEN = {"settings.yaml": config_map("default", "settings", {"not a key": "1"})}


def release_from(catalog):
    spec = {"version": "v1", "sourceRef": {"type": "http", "url": f"{catalog}/redis.yaml"}}
    return {"release.yaml": manifest("platform.kratix.io/v1alpha1", "PromiseRelease", "redis", spec=spec)}


def live_value(gitops, *arguments, name="settings"):
    done = gitops("get", "configmap", name, "-o", "json", *arguments)
    return done.json["data"]["value"] if done.code == 0 else None


def until(probe, what):
    return eventually(probe, what, PATIENCE)


class Daemon:
    def __init__(self, argv, log, env):
        self._log, self._entries = log, []
        with open(log, "wb") as output:
            self.process = subprocess.Popen([*argv, "--verbose"], stderr=output, env=os.environ | env)

    @property
    def text(self):
        return self._log.read_text()

    def entries(self, event=None, **fields):
        new_lines = self.text.split("\n")[len(self._entries) : -1]
        assert all(line.startswith("{") for line in new_lines), self.text
        self._entries += map(json.loads, new_lines)
        wanted = fields | ({"event": event} if event else {})
        return [entry for entry in self._entries if wanted.items() <= entry.items()]

    def logged(self, event, times=1, **fields):
        """Waits for that many such entries, and gives the last of them."""

        def enough():
            found = self.entries(event, **fields)
            assert len(found) >= times or self.process.poll() is None, self.text
            return len(found) >= times and found[times - 1]

        try:
            return until(enough, f"{event} {fields}")
        except AssertionError as failure:
            raise AssertionError(f"{failure}\n{self.text[-4000:]}") from None

    def idles(self, polls=3, **fields):
        self.logged("idle", len(self.entries("idle", **fields)) + polls, **fields)

    @property
    def url(self):
        return self.logged("started")["url"]

    def push_hook(self, secret):
        signature = hmac.digest(secret.encode(), b"{}", "sha256").hex()
        headers = {"X-Gitea-Signature": signature}
        return httpx.post(f"{self.url}/webhook", content=b"{}", headers=headers, timeout=PATIENCE).status_code

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(30)


class Daemons(contextlib.ExitStack):
    def __init__(self, gitops, folder):
        super().__init__()
        self._gitops, self._folder, self._started = gitops, folder, 0

    def __call__(self, *arguments, env=None):
        self._started += 1
        daemon = Daemon(self._gitops.argv("run", *arguments), self._folder / f"run-{self._started}.log", env or {})
        self.callback(daemon.process.wait)
        self.callback(daemon.process.kill)
        return daemon
