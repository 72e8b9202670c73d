import base64
import contextlib
import json

import pytest

from gitops.model.options import ClusterOptions
from gitops.targets.cluster.target import ClusterTarget
from tests.support.clusters import Environment, kubeconfig_for, namespace, new_owner, proxy_to, put, unique
from tests.support.command import Command


@pytest.fixture
def home(cluster):
    """A namespace of this test's own."""
    return put(cluster, namespace(unique()))["metadata"]["name"]


@pytest.fixture
def group():
    return f"{unique()}.example.com"


@pytest.fixture
def owner():
    return new_owner()


@pytest.fixture
def run(cluster, owner):
    """Opens the target as a new run of one environment does. A dry run's writes are not remembered."""
    applied = {}
    with contextlib.ExitStack() as opened:

        def start(kubeconfig=None, *, dry_run=False, namespaces=(), **options):
            chosen = ClusterOptions(str(kubeconfig or cluster.kubeconfig), **options)
            target = opened.enter_context(ClusterTarget(chosen, owner, dry_run=dry_run, namespaces=namespaces))
            environment = Environment(target, owner)
            environment.applied = dict(applied) if dry_run else applied
            return environment

        yield start


@pytest.fixture
def env(run):
    return run()


@pytest.fixture
def proxy(cluster, tmp_path):
    with proxy_to(cluster, tmp_path) as started:
        yield started


@pytest.fixture
def trusting(cluster, tmp_path):
    def write(user):
        authority = {"certificate-authority-data": base64.b64encode(cluster.ca_file.read_bytes()).decode()}
        return kubeconfig_for(tmp_path / "config", cluster.url, user, **authority)

    return write


@pytest.fixture
def plugin(trusting, tmp_path):
    """A kubeconfig whose plugin prints the file `credential` and adds a line to `calls`."""
    script = tmp_path / "plugin"
    script.write_text('#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> "$DIR/calls"\ncat "$DIR/credential"\n')
    script.chmod(0o755)
    settings = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin"}
    return trusting({"exec": settings | {"env": [{"name": "DIR", "value": str(tmp_path)}]}})


@pytest.fixture
def plugin_gives(tmp_path):
    return lambda **status: (tmp_path / "credential").write_text(
        json.dumps({"kind": "ExecCredential", "status": status})
    )


class Synced:
    """A sync's report. Objects go by `Kind/name`."""

    def __init__(self, report, repo):
        self.report, self.code = report, report.code
        self.results = {name: " ".join(words) for name, words in report.summary().items()}
        self._lines = {
            str(file.relative_to(repo.path)): file.read_text().splitlines() for file in repo.path.rglob("*.yaml")
        }

    def __repr__(self):
        return f"exit {self.code}: {self.report.errors() or self.results}"

    def object(self, name):
        return self.report.object(*name.split("/"))

    def said(self, name):
        return " ".join(problem["message"] for problem in self.object(name)["problems"])

    def causes(self, name):
        """Each error's reason, its field, and the text of the line that it points at."""
        errors = [problem for problem in self.object(name)["problems"] if problem["severity"] == "error"]
        return [(p["reason"], p["field"], self._lines[p["file"]][p["line"] - 1].strip()) for p in errors]


@pytest.fixture
def sync(cluster, gitops, repo):
    """Commits the files, if there are any, and syncs the repository to the cluster."""

    def run(files=None, *flags, kubeconfig=None, state=None):
        if files:
            repo.commit(files)
        command = Command(state) if state else gitops
        return Synced(command.sync(repo, "--kubeconfig", kubeconfig or cluster.kubeconfig, *flags), repo)

    return run
