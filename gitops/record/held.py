"""The statuses of commits that are pushed while their environment is suspended or rolled back."""

from collections.abc import Callable

from gitops.forges.messages import CHANNEL, status_message
from gitops.forges.statuses import summary_context
from gitops.model.report import CommitStatus
from gitops.report.plain import one_line
from state.rows import Environment, Message
from state.store import EnvironmentStore


def held_messages(store: EnvironmentStore, environment: Environment, sha: str) -> list[Message]:
    """Nothing for a commit that a run has spoken of."""
    context = summary_context(store.name)
    if store.runs(limit=1, sha=sha) or any(it.subject == context for it in store.latest_messages(CHANNEL, sha)):
        return []
    description = one_line(f"Not synced until {store.name} is resumed: {environment.suspended}")
    return [status_message(sha, CommitStatus(context, "pending", description), None, held=environment.name)]


def held_commits(store: EnvironmentStore) -> set[str]:
    return {message.topic for message in store.latest_messages(CHANNEL) if message.payload.get("held")}


def released_messages(
    store: EnvironmentStore, sha: str, contains: Callable[[str, str], bool], link: str | None
) -> list[Message]:
    """For the start of a run: the held commits that it syncs from now on follow its result."""
    context = summary_context(store.name)
    carried = CommitStatus(context, "pending", f"Syncing as part of {sha[:7]}")
    return [
        status_message(sha, CommitStatus(context, "pending", "Syncing"), link)
        if commit == sha
        else status_message(commit, carried, link, carrier=sha)
        for commit in sorted(held_commits(store))
        if contains(sha, commit)
    ]
