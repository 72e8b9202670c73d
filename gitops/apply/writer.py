"""How the engine gets its units written. The two targets differ in who runs the controllers."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from gitops.apply.unit import Unit
from gitops.model.identity import Object, Ref
from gitops.model.problem import Problem
from gitops.targets.interface import Target


class Fallout(NamedTuple):
    """What goes with a deleted object because a controller says so, and what that controller objects to."""

    taken: Sequence[Ref] = ()
    problems: Sequence[Problem] = ()


class Writer(Protocol):
    @property
    def target(self) -> Target: ...

    def look(self, units: Collection[Unit]) -> None:
        """Read, in bulk, what `state_of` needs."""

    def state_of(self, unit: Unit) -> str | None:
        """Text that changes with anything live that the unit's result depends on. None if there is no telling."""

    def exists(self, ref: Ref) -> bool: ...

    def prepare(self, units: Collection[Unit]) -> None:
        """Told before any of these is written."""

    def each(self, units: Sequence[Unit], act: Callable[[Unit], None]) -> None:
        """Act on units that do not need each other, as many at once as the target allows."""

    def write(self, units: Sequence[Unit]) -> None:
        """Sync units that do not need each other. One that fails falls back to its last good spec."""

    def hold(self, unit: Unit) -> None:
        """Keep the last good spec in force for a unit whose manifest may not be written."""

    def stale(self) -> Iterable[Unit]:
        """The units that are worth another attempt, because something has changed since their last."""

    def await_health(self, units: Collection[Unit]) -> None: ...

    def fallout(self, unit: Unit, live: Object | None) -> Fallout: ...

    def cause_in_git(self, ref: Ref) -> Ref | None:
        """The object in Git that this one is, or is a child of."""

    def is_incidental(self, ref: Ref, live: Object, root: Ref) -> bool:
        """Whether a controller or an operator made this object, so that it may go with `root`."""

    def delete(self, unit: Unit, live: Object | None) -> None:
        """Delete the object, if it is still there, and its children. Raises `Refused`."""

    def await_deletion(self, units: Collection[Unit]) -> None: ...

    def announce(self, failures: Iterable[tuple[Unit, Problem]]) -> None:
        """Tell the target of these located errors."""


def while_healing(problem: Problem) -> Problem:
    return replace(problem, message=f"while restoring the last good spec: {problem.message}")
