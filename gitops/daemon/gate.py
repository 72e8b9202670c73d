"""Keeps many environments from all working at once, which would slow each and starve the renewal of their leases."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

PLACES = 3
TURN_SECONDS = 1.0
_LONGEST_DEFERRAL = 30.0


class Gate:
    """Lets a few in at a time. Work that outlasts its turn goes on but no longer counts, so it holds up no one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside: dict[threading.Event, float] = {}  # until when each counts
        self._waiting: dict[threading.Event, float] = {}  # the lowest goes first

    @contextmanager
    def turn(self, expected_seconds: float) -> Iterator[None]:
        """Quick work goes before slow, so environments that hang wait mostly for each other."""
        ticket = threading.Event()
        with self._lock:
            self._waiting[ticket] = time.monotonic() + min(expected_seconds, _LONGEST_DEFERRAL)
        try:
            while not ticket.wait(self._admit()):
                pass
            yield
        finally:
            with self._lock:
                self._inside.pop(ticket, None)
            self._admit()

    def _admit(self) -> float:
        """Gives the seconds until a turn next runs out."""
        with self._lock:
            now = time.monotonic()
            self._inside = {ticket: until for ticket, until in self._inside.items() if until > now}
            while self._waiting and len(self._inside) < PLACES:
                first = min(self._waiting, key=self._waiting.__getitem__)
                del self._waiting[first]
                self._inside[first] = now + TURN_SECONDS
                first.set()
            return min(self._inside.values(), default=now) - now
