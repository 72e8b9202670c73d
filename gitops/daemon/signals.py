"""What the main thread of `gitops run` waits for."""

import signal
from contextlib import suppress
from queue import Empty, SimpleQueue

from gitops.model.problem import WrongUsage

Inbox = SimpleQueue[signal.Signals | WrongUsage]


def next_signal(inbox: Inbox) -> signal.Signals:
    """Raises the WrongUsage that a poll has met instead."""
    while True:
        with suppress(Empty):
            # With a timeout, because a signal that lands on another thread does not end the wait.
            request = inbox.get(timeout=0.5)
            if isinstance(request, WrongUsage):
                raise request
            return request
