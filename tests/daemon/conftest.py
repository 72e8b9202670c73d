import pytest

from tests.daemon.support import Daemons
from tests.source.servers import git_over_http
from tests.support.fake_forges import FakeGitHub


@pytest.fixture
def start(gitops, tmp_path):
    with Daemons(gitops, tmp_path) as daemons:
        yield daemons


@pytest.fixture
def forge():
    with FakeGitHub() as fake:
        yield fake


@pytest.fixture
def remote(repo):
    """The repository, served over HTTP at `remote.repo`."""
    with git_over_http(repo.path.parent) as server:
        server.repo = f"{server.url}/{repo.path.name}"
        yield server
