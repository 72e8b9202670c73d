import os
from pathlib import Path

import pytest

from state import sqlite
from state.errors import StoreError
from state.store import Store
from tests.state.samples import connect, contents, everything, other_process, sql


@pytest.fixture
def location(tmp_path):
    return str(tmp_path / "state.db")


def fill(location):
    with Store.open(location, "write") as store:
        store.environment("prod").commit(everything(), None)
        return contents(store.environment("prod"))


def read(location):
    with Store.open(location, "read") as store:
        return contents(store.environment("prod"))


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("touched", [False, True])
def test_the_files_are_private_and_in_wal_mode(location, tmp_path, touched):
    if touched:
        Path(location).touch(0o644)
    with Store.open(location, "write"):
        modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()}
    assert modes == {"state.db": 0o600, "state.db-wal": 0o600, "state.db-shm": 0o600}
    assert sql(location, "PRAGMA journal_mode") == [("wal",)]


def test_only_our_own_folders_are_ignored_by_git(repo):
    for existing in (".gitops", "theirs"):
        (repo.path / existing).mkdir()
    for folder in (".gitops", "theirs", "made/by/us"):
        fill(f"{repo}/{folder}/state.db")
    assert repo.git("status", "--porcelain", "--untracked-files=all") == "?? theirs/state.db"


def test_a_url_and_a_path_name_the_same_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "a b?#%41é.db"
    assert fill(name) == read(f"sqlite:///{name}") == read(f"sqlite:///{tmp_path}/{name}")
    assert list(files(tmp_path)) == [name]


@pytest.mark.parametrize("dump", sorted(Path(__file__).with_name("stores").iterdir()), ids=lambda dump: dump.stem)
def test_a_store_of_each_schema_opens_whole(dump, location):
    """The dumps are never regenerated: each stands for the stores that users have."""
    with connect(location) as connection:
        connection.executescript(dump.read_text())
    with Store.open(location, "write") as store:
        found, written = contents(store.environment("prod")), everything()
    assert (found["info"].binding, found["info"].suspended) == (written.binding, "a freeze")
    assert (found["records"], found["live"]) == (sorted(written.records), sorted(written.live.written))
    assert (found["details"], found["runs"], found["report"]) == (written.details, [written.run], written.report)
    assert [line[:5] for (line,) in found["history"]] == sorted(line[:5] for line in written.changes)
    for part in ("events", "messages"):
        assert [row[:4] for row in found[part]] == [row[:4] for row in getattr(written, part)]


def test_reading_leaves_no_trace(location, tmp_path):
    stored, before = fill(location), files(tmp_path)
    assert read(location) == stored
    assert files(tmp_path) == before


def test_a_killed_writers_commits_are_read_and_left_in_place(location, tmp_path):
    with other_process(location, "env.update(suspended='kept'); print(); input()") as process:
        process.stdout.readline()
    before = files(tmp_path)
    assert read(location)["info"].suspended == "kept"
    assert all(files(tmp_path)[name] == before[name] for name in ("state.db", "state.db-wal"))


@pytest.mark.parametrize("mode", ["read", "write"])
@pytest.mark.parametrize(
    ("where", "cause"),
    [
        (".", "is a directory"),
        ("notes.txt", "not a database"),
        ("notes.txt/state.db", "Not a directory"),
        ("cut.db", "corrupt"),
        ("pipe", "not a regular file"),
        ("x" * 300, "too long"),
        ("nul\0", "null"),
        ("", "must be a file"),
        ("sqlite://", "must be a file"),
        (":memory:", "must be a file"),
        ("mysql://root:marker@127.0.0.1/db", "must be a file"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_store_gets_one_line_and_is_left_alone(tmp_path, monkeypatch, mode, where, cause):
    monkeypatch.chdir(tmp_path)
    Path("notes.txt").write_text("not SQLite\n" * 100)
    fill("cut.db")
    os.truncate("cut.db", 6000)
    before = files(tmp_path)
    os.mkfifo("pipe")
    with pytest.raises(StoreError, match=cause) as raised:
        Store.open(where, mode)
    os.unlink("pipe")
    assert str(raised.value).isprintable()
    assert "marker" not in str(raised.value)
    assert files(tmp_path) == before


def test_another_writer_is_waited_for_only_so_long(location, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.1)
    before = fill(location)
    with connect(location) as rival, Store.open(location, "write") as store:
        rival.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked by another writer"), store.environment("prod").lease():
            pass
    assert read(location) == before


def test_a_write_that_does_not_fit_changes_nothing(location):
    before = fill(location)
    script = """
        import resource
        from state.errors import StoreError
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        try:
            env.commit(Batch(binding={"new": 1}, details={("", "", "", "big"): {"data": "x" * 500_000}}), None)
        except StoreError as failure:
            print(failure)
    """
    with other_process(location, script) as process:
        assert "disk" in process.stdout.read()
    assert read(location) == before


def test_a_read_only_store_can_be_read_but_not_written(location, tmp_path, monkeypatch):
    stored, before = fill(location), files(tmp_path)
    os.chmod(location, 0o400)
    if os.geteuid() == 0:  # root may write to anything
        monkeypatch.setattr(os, "access", lambda path, _: bool(os.stat(path).st_mode & 0o200))
    with pytest.raises(StoreError, match="read-only"):
        Store.open(location, "write")
    assert read(location) == stored
    assert files(tmp_path) == before
