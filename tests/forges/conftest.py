import pytest

from gitops.forges.connect import connect
from state.store import Store
from tests.support.fake_forges import FakeGitHub, FakeGitLab

_FAKES = {"github": FakeGitHub, "enterprise": lambda: FakeGitHub(api_path="/api/v3"), "gitlab": FakeGitLab}


@pytest.fixture
def store(tmp_path):
    with Store.open(str(tmp_path / "state.db"), "write") as opened:
        yield opened.environment("prod")


@pytest.fixture
def fake(request):
    """GitHub, unless the test is marked `on_each_fake`."""
    with _FAKES[getattr(request, "param", "github")]() as server:
        yield server


@pytest.fixture
def forge(fake):
    with connect(fake.options, fake.token) as client:
        yield client


on_each_fake = pytest.mark.parametrize("fake", list(_FAKES), indirect=True)
