"""How replicas divide environments. This only spreads the work: each run's own lease is what keeps two apart."""

import hashlib
from collections.abc import Collection
from contextlib import ExitStack

from state.errors import LeaseLost, LockHeld
from state.rows import Lease
from state.store import Store

SEATS = 16


class Replicas:
    """The processes that run one set of environments. Each holds a numbered seat, which is a lease.

    An environment falls to the taken seat that scores highest with its name, so all agree without talking,
    and a replica that comes or goes moves only its own share.
    """

    def __init__(self, store: Store, names: Collection[str]) -> None:
        self.names = frozenset(names)
        group = _digest(*sorted(names))
        self._seats = [store.seat(group, number) for number in range(SEATS)]
        self._held = ExitStack()
        self._mine: tuple[int, Lease] | None = None

    def share(self) -> frozenset[str]:
        """This process's environments: none while every seat is taken. Raises StoreError."""
        if (mine := self._seat()) is None:
            return frozenset()
        taken = [number for number, seat in enumerate(self._seats) if number == mine or seat.holder()]
        return frozenset(name for name in self.names if mine == max(taken, key=lambda it: _digest(str(it), name)))

    def leave(self) -> None:
        self._mine = None
        self._held.close()

    def _seat(self) -> int | None:
        if self._mine:
            number, lease = self._mine
            try:
                self._seats[number].check(lease)
                return number
            except LeaseLost:
                self.leave()
        for number, seat in enumerate(self._seats):
            try:
                self._mine = number, self._held.enter_context(seat.held(wait=0))
                return number
            except LockHeld:
                continue
        return None


def _digest(*words: str) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]
