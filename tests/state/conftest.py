import pytest

from state.store import Store
from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "state.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def store(location):
    with Store.open(location, "write") as opened:
        yield opened


@pytest.fixture
def env(store):
    return store.environment("prod")
