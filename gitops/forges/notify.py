"""The outgoing webhook: a Slack-compatible message when an environment breaks or recovers. Its URL is a secret."""

import contextlib
from html import escape
from typing import TYPE_CHECKING

from gitops.forges.delivery import drain, setbacks
from gitops.forges.endpoint import Endpoint
from gitops.forges.statuses import summary_description
from gitops.model.problem import Problem, warning
from gitops.model.report import Report
from gitops.net.urls import parse_remote
from state.rows import Message

if TYPE_CHECKING:
    from state.store import EnvironmentStore

_CHANNEL = "webhook"
_HEADLINES = {"broke": "is failing", "recovered": "has recovered"}
# Inside a code span nothing is a link. Some chat servers still find `@channel` there, so a zero-width space breaks it.
_INERT = str.maketrans({"`": "'", "@": "@\u200b"})


def notification_messages(env_store: "EnvironmentStore", report: Report, link: str | None) -> list[Message]:
    """One message if this run broke the environment or mended it, else none."""
    idle = report.suspended is not None and not report.objects
    if report.dry_run or report.stopped == "usage" or report.outcome == "progressing" or idle:
        return []
    event = "broke" if report.outcome == "failed" else "recovered"
    earlier = env_store.latest_messages(_CHANNEL)
    if event == (earlier[-1].payload["event"] if earlier else "recovered"):
        return []
    sha, description = report.revision.sha, summary_description(report)
    headline = f"gitops: {_code(report.environment)} {_HEADLINES[event]}" + (f" at {sha[:7]}" if sha else "")
    payload = {
        "text": "\n".join(filter(None, (headline, _code(description), link and escape(link, quote=False)))),
        "unfurl_links": False,
        "event": event,
        "environment": report.environment,
        "sha": sha,
        "url": link,
    }
    return [Message(_CHANNEL, report.environment, "notification", payload)]


def deliver_notifications(
    env_store: "EnvironmentStore", url: str, *, seconds: float, now: bool = False
) -> list[Problem]:
    """Send what is due, and give warnings about what is left."""
    address = parse_remote(url)
    if address is None or address.scheme not in ("http", "https"):
        return [warning("NotificationFailed", "the notification webhook's URL is not a valid HTTP(S) URL")]
    with contextlib.closing(Endpoint(url.strip(), quoted=False)) as endpoint:

        def send(message: Message) -> None:
            endpoint.request("POST", "", message.payload)

        drain(env_store, _CHANNEL, endpoint, send, seconds=seconds, now=now)
    return notification_warnings(env_store)


def notification_warnings(env_store: "EnvironmentStore") -> list[Problem]:
    return [warning("NotificationFailed", f"notifying: {it.description}") for it in setbacks(env_store, _CHANNEL)]


def _code(text: str) -> str:
    return f"`{escape(text, quote=False).translate(_INERT)}`"
