import pytest

from state.store import Store
from tests.state.samples import sql
from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def _database(postgres):
    return postgres.new_database()


@pytest.fixture
def postgres_url(_database):
    """Emptying one database is much quicker than making one for each test."""
    sql(_database, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return _database


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "state.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def store(location):
    with Store.open(location, "write") as opened:
        yield opened


@pytest.fixture
def env(store):
    return store.environment("prod")
