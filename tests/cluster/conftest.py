import base64
import contextlib
import json

import pytest

from gitops.model.options import ClusterOptions
from gitops.targets.cluster.target import ClusterTarget
from tests.support.clusters import Environment, kubeconfig_for, namespace, new_owner, proxy_to, put, unique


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
