from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random

import pytest

from state import retention
from state.errors import LiveChanged, StoreError
from state.rows import Batch, Event, LiveChanges, LiveObject, Message, ObjectChange, Record
from tests.state.samples import contents, everything, key, live, record, run, sql


def test_a_batch_reads_back_and_other_environments_see_none_of_it(store, env):
    other = store.environment("other")
    empty = contents(other)
    assert store.environments() == []

    with env.lease() as lease:
        env.commit(everything(), lease)

    found = contents(env)
    assert found["info"].binding == {"repo": "."}
    assert found["records"] == [record("db"), record("web")]
    assert found["details"] == {key("db"): {"good": "db"}, key("web"): {"good": "web"}}
    assert found["index"] == (1, {key("web"): ("uid-web", 1), key("db"): ("uid-db", 1)})
    assert found["live"] == [live("db"), live("web")]
    assert (found["runs"], found["report"]) == ([run(1)], {"objects": ["web", "db"]})
    assert [(line.action, line.run, line.sha) for line in env.object_history(key("web"))] == [("create", 1, "abc")]
    assert (env.record(key("web")), env.record(key("gone"))) == (record("web"), None)
    assert contents(other) == empty
    assert [item.name for item in store.environments()] == ["prod"]


def test_later_batches_replace_and_delete(env):
    env.commit(everything(["web", "db", "old"]), None)
    written = [live("web", 2), live("web", 3, ("uid-db",)), live("db", 4)]
    changes = LiveChanges(1, 5, written, [key("old"), key("db")])
    env.commit(Batch(live=changes, records=[record("web", "failed")], forgotten=[key("old")]), None)

    assert env.live_index() == (5, {key("web"): ("uid-web", 3), key("db"): ("uid-db", 4)})
    assert env.live_owner_uids() == {key("web"): ("uid-db",)}
    assert sorted(env.records()) == [record("db"), record("web", "failed")]
    assert set(env.details([key("web"), key("old")])) == {key("web")}
    assert env.info().binding == {"repo": "."}


def test_a_stale_read_refuses_the_whole_batch_even_without_writes(env):
    env.commit(everything(), None)
    before = contents(env)
    for stale in (everything(["new"]), replace(everything(["new"]), live=LiveChanges(0, 0))):
        with pytest.raises(LiveChanged):
            env.commit(stale, None)
    assert contents(env) == before


def test_a_failure_late_in_a_commit_undoes_its_start_and_quotes_no_value(env):
    env.commit(everything(), None)
    before = contents(env)
    with pytest.raises(StoreError) as raised:
        env.commit(replace(everything(["marker"], 1), run=run(2, outcome=None, sha="marker")), None)
    assert "marker" not in str(raised.value)
    assert raised.value.__cause__ is None
    assert contents(env) == before


def test_rival_writers_lose_no_update(env):
    def add(name):
        while True:
            version, _ = env.live_index()
            try:
                return env.commit(Batch(live=LiveChanges(version, version + 1, [live(name, version + 1)])), None)
            except LiveChanged:
                continue

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, map(str, range(16))))
    version, index = env.live_index()
    assert (version, sorted(stamp[1] for stamp in index.values())) == (16, list(range(1, 17)))


def test_any_text_is_kept_exactly(store):
    texts = ["", "nul\0", "\ud800", "é😀", "a/b", "'; --%s :x ? {1,\"}\\", "NULL", Random(1).randbytes(9000).hex()]
    for text in texts:
        env, name = store.environment(text), (text, text, text, text)
        data = {text: [text, 2**70, -1.5, None]}
        batch = Batch(
            binding=data,
            live=LiveChanges(0, 1, [LiveObject(name, text, 1, (text,), data, data)]),
            records=[Record(name, text, text, text, text, text, 1, text, data)],
            details={name: data},
            events=[Event(name, text, text, text)],
            run=run(1)._replace(summary=data),
            report=data,
            changes=[ObjectChange(name, text, text, True, text)],
            messages=[Message(text, text, text, data)],
        )
        with env.lease() as lease:
            env.commit(batch, lease)
        env.update(suspended=text, pinned=text)
        env.mark_failed(1, text, 5.0)

        assert (env.info().binding, env.info().suspended, env.info().pinned) == (data, text, text)
        assert (env.live_objects([name]), env.records()) == (batch.live.written, batch.records)
        assert (env.details([name]), env.report(), env.runs()) == (batch.details, data, [batch.run])
        assert env.events(name)[0][:4] == batch.events[0][:4]
        assert env.object_history(name)[0][:5] == batch.changes[0][:5]
        assert env.latest_messages(text, text) == [Message(text, text, text, data, 1, 1, 5.0, None, text)]
        assert env.runs(sha=text) == []
    assert [item.name for item in store.environments()] == sorted(texts)


def test_keys_that_join_to_the_same_text_stay_apart(env):
    keys = [("a", "b", "c/d", "e"), ("a", "b", "c", "d/e")]
    env.commit(Batch(details={found: {"is": found[3]} for found in keys}), None)
    assert env.details(keys) == {keys[0]: {"is": "e"}, keys[1]: {"is": "d/e"}}


def test_more_keys_than_a_statement_takes(env):
    keys = [key(str(number)) for number in range(11_000)]
    env.commit(Batch(details={found: {} for found in keys[::1000]}), None)
    assert set(env.details(keys)) == set(keys[::1000])
    env.commit(Batch(forgotten=keys), None)
    assert env.details(keys[::1000]) == {}


def test_settings_change_one_by_one_and_the_hash_key_stays(store, env):
    hash_key = env.ensure().hash_key
    env.update(suspended="incident", interval=30, polled_at=1798198200.125)
    env.update(suspended=None)
    found = env.info()
    assert (found.suspended, found.interval, found.polled_at, found.hash_key) == (None, 30, 1798198200.125, hash_key)
    assert store.environment("other").ensure().hash_key != hash_key


def test_runs_page_and_a_run_keeps_its_report_when_updated(env):
    assert env.next_run_number() == 1
    env.commit(Batch(run=run(1), report={"of": 1}), None)
    env.commit(Batch(run=run(2, "progressing", "def"), report={"of": 2}), None)
    env.commit(Batch(run=run(2, "failed", "def")), None)
    env.commit(Batch(run=run(3, "running", None)), None)

    assert env.next_run_number() == 4
    assert [item.number for item in env.runs(limit=2)] == [3, 2]
    assert env.runs(before=2) == env.runs(sha="abc") == [run(1)]
    assert env.runs(sha="def") == [run(2, "failed", "def")]
    assert [env.report(number) for number in (None, 1, 3, 10**30)] == [{"of": 2}, {"of": 1}, None, None]
    assert len(env.runs(limit=10**30, before=10**30)) == 3


def test_a_repeated_event_only_raises_its_count(env):
    failed, healed = Event(key("web"), "Warning", "Failed", "no"), Event(key("db"), "Normal", "Healed", "yes")
    env.commit(Batch(events=[failed, healed, failed]), None)
    first_at = env.events(key("web"))[0].first_at
    env.commit(Batch(events=[failed]), None)

    assert [(event.reason, event.times) for event in env.events()] == [("Healed", 1), ("Failed", 3)]
    (latest,) = env.events(limit=1)
    assert latest.first_at == first_at < latest.last_at


def test_history_is_bounded_but_the_last_good_run_stays(store, env, monkeypatch):
    for bound in ("RUNS", "EVENTS", "OBJECT_CHANGES"):
        monkeypatch.setattr(retention, bound, 2)
    other = store.environment("other")
    other.commit(everything(), None)
    untouched = contents(other)
    runs = [run(1), run(2), run(3, dirty=True), run(4, sha=None), run(5, "failed"), run(6, "failed"), run(7, "failed")]
    for item in runs:
        said = str(item.number)
        events, changes = [Event(key("web"), "Normal", "Said", said)], [ObjectChange(key("web"), "", "", False, said)]
        env.commit(Batch(run=item, report={}, events=events, changes=changes), None)

    assert [item.number for item in env.runs()] == [7, 6, 2]
    assert [event.message for event in env.events()] == ["6", "7"]
    assert [line.summary for line in env.object_history(key("web"))] == ["7", "6"]
    assert contents(other) == untouched


def test_a_damaged_value_is_an_error_not_an_absence(env, location):
    env.commit(everything(), None)
    sql(location, "UPDATE records SET record = '[[\"apps'")
    with pytest.raises(StoreError, match="damaged"):
        env.records()
