"""Servers that answer, but not as they should."""

import pytest

from gitops.model.options import ClusterOptions
from gitops.model.problem import CannotRun
from gitops.targets.cluster import client
from gitops.targets.cluster.kubeconfig import Kubeconfig
from tests.support import samples
from tests.support.clusters import kubeconfig_for
from tests.support.fake_forges import TRICKLE, FakeGitHub, FakeServer


@pytest.fixture
def server(tmp_path):
    with FakeServer() as fake:
        fake.client = client.Client(Kubeconfig(ClusterOptions(kubeconfig_for(tmp_path / "kubeconfig", fake.url))))
        yield fake


def test_an_api_server_that_trickles_is_given_up_on(server, monkeypatch):
    monkeypatch.setattr(client, "_CONNECT_SECONDS", 0.5)
    server.outage = TRICKLE
    with pytest.raises(CannotRun, match="timed out"):
        server.client.version()


def test_a_gateways_json_is_not_taken_for_an_object(server):
    wanted = samples.config_map("a")
    server.faults = [(200, {"message": "please sign in"}, {}), (200, wanted, {})]
    assert server.client.get("/api/v1/namespaces/default/configmaps/a") == wanted


def test_a_gateways_json_is_not_taken_for_a_delivery(gitops, repo):
    sha = repo.commit({"a.yaml": samples.config_map("a")})
    with FakeGitHub() as forge:
        forge.outage = (200, {"message": "please sign in"}, {})
        report = gitops.sync(repo, *forge.flags, env={"GITOPS_TOKEN": forge.token}, code=0)
        assert [status["delivery"] for status in report["commit_statuses"]] == ["queued"]
        forge.outage = None
        gitops.sync(env={"GITOPS_TOKEN": forge.token}, code=0)
        assert forge.statuses(sha)["gitops/default"]["state"] == "success"
