import pytest

from state import retention
from state.errors import LockHeld
from state.rows import Batch, Message
from tests.state.samples import run


def status(state, topic="abc", subject="gitops/prod"):
    return Message("forge", topic, subject, {"state": state, "tags": ("a",)})


def states(messages):
    return [message.payload["state"] for message in messages]


def test_only_changes_are_queued_and_in_order(env):
    env.enqueue([status("pending"), status("pending"), status("failure")])
    env.commit(Batch(messages=[status("failure"), status("pending"), status("pending", topic="def")]), None)
    env.enqueue([status("pending")._replace(channel="webhook")])

    assert states(env.undelivered("forge")) == ["pending", "failure", "pending", "pending"]
    assert [message.id for message in env.latest_messages("forge")] == [3, 4]
    assert [message.id for message in env.latest_messages("forge", "abc")] == [3]
    assert env.outbox_depth() == 5


def test_attempts_are_recorded(store, env):
    other = store.environment("other")
    for outbox in (env, other):
        outbox.enqueue([status("success"), status("failure", subject="object")])
    first, second = env.undelivered("forge")

    env.mark_failed(first.id, "HTTP 502", due_at=99.0)
    assert env.undelivered("forge")[0] == first._replace(attempts=1, due_at=99.0, error="HTTP 502")
    env.mark_delivered(first.id)
    env.mark_delivered(second.id, error="HTTP 422")
    env.enqueue([status("success")])

    assert (env.undelivered("forge"), env.outbox_depth(), other.outbox_depth()) == ([], 0, 2)
    assert [(sent.attempts, sent.error) for sent in env.latest_messages("forge")] == [(2, None), (1, "HTTP 422")]


def test_retention_spares_the_undelivered_and_the_latest_of_recent_topics(env, monkeypatch):
    monkeypatch.setattr(retention, "MESSAGES", 1)
    monkeypatch.setattr(retention, "TOPICS", 2)
    env.enqueue([Message("webhook", "health", "prod", {"state": "broken"}), status("stuck", topic="0")])
    env.enqueue([status(state, topic) for topic in "123" for state in ("pending", "success")])
    for message in env.undelivered("webhook") + env.undelivered("forge")[1:]:
        env.mark_delivered(message.id)
    env.commit(Batch(run=run(1)), None)

    kept = [(message.topic, message.payload["state"]) for message in env.latest_messages("forge")]
    assert kept == [("0", "stuck"), ("2", "success"), ("3", "success")]
    assert states(env.latest_messages("webhook")) == ["broken"]


def test_one_deliverer_a_channel_whatever_syncs(store, env):
    with env.lease(), env.delivery_lease("forge"), env.delivery_lease("sync"), pytest.raises(LockHeld):
        store.environment("prod").delivery_lease("forge").__enter__()
