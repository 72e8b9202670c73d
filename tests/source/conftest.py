import pytest

from gitops.source.repository import Source
from tests.source.servers import git_over_http


@pytest.fixture
def source(tmp_path):
    def open_source(location, **options):
        return Source(str(location), cache=tmp_path / "cache", **options)

    return open_source


@pytest.fixture
def server(tmp_path):
    """Serves each repository in tmp_path; `repo` is at `server.url + "/repo"`."""
    with git_over_http(tmp_path) as running:
        yield running
