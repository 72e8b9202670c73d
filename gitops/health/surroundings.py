"""What health needs to know beyond the object itself, read once for many objects."""

import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field

from gitops.model.identity import CRD, Object, Ref
from gitops.model.problem import Refused
from gitops.targets.interface import Reader

_FRESH_SECONDS = 5
_ONE_BY_ONE = 8  # past so many namespaces, one list of them all is cheaper


@dataclass
class _Memory:
    since: float = 0.0
    lock: threading.Lock = field(default_factory=threading.Lock)
    lists: dict[tuple[str, str], dict[str, Sequence[Object] | Refused]] = field(default_factory=dict)
    whole: dict[tuple[str, str], bool] = field(default_factory=dict)  # whether listing all namespaces worked
    crds: dict[tuple[str, str], Object | Refused | None] = field(default_factory=dict)


_memories: "weakref.WeakKeyDictionary[Reader, _Memory]" = weakref.WeakKeyDictionary()


class Surroundings:
    """Lists are shared for a few seconds between the assessments that use the same reader."""

    def __init__(self, reader: Reader, now: float) -> None:
        self._reader, self._now = reader, now
        self._memory = _memories.setdefault(reader, _Memory())

    def crd(self, group: str, kind: str) -> Object | None:
        """Raises `Refused` where RBAC hides it."""
        with self._memory.lock:
            if (group, kind) not in self._memory.crds:
                try:
                    info = self._reader.kind_info(group, kind)
                    name = f"{info.plural}.{group}" if info else None
                    self._memory.crds[group, kind] = self._reader.get(Ref(*CRD, "", name)) if name else None
                except Refused as refusal:
                    if any(problem.reason != "Forbidden" for problem in refusal.problems):
                        raise
                    self._memory.crds[group, kind] = Refused(*refusal.problems)
            found = self._memory.crds[group, kind]
        if isinstance(found, Refused):
            raise Refused(*found.problems)
        return found

    def within(self, namespace: str, group: str, kind: str) -> Sequence[Object]:
        memory, key = self._memory, (group, kind)
        with memory.lock:
            if abs(self._now - memory.since) > _FRESH_SECONDS:
                memory.since, memory.lists, memory.whole = self._now, {}, {}
            known = memory.lists.setdefault(key, {})
            if namespace not in known and len(known) >= _ONE_BY_ONE and key not in memory.whole:
                everything = self._list(key, None)
                memory.whole[key] = not isinstance(everything, Refused)
                if not isinstance(everything, Refused):
                    known.update(_by_namespace(everything))
            if namespace not in known:
                known[namespace] = () if memory.whole.get(key) else self._list(key, namespace)
            found = known[namespace]
        if isinstance(found, Refused):
            raise Refused(*found.problems)
        return found

    def _list(self, key: tuple[str, str], namespace: str | None) -> Sequence[Object] | Refused:
        try:
            return self._reader.list(*key, namespace)
        except Refused as refusal:
            return Refused(*refusal.problems)  # without the traceback, which would keep the reader alive


def _by_namespace(items: Sequence[Object]) -> dict[str, list[Object]]:
    grouped: dict[str, list[Object]] = {}
    for item in items:
        grouped.setdefault(Ref.of(item).namespace, []).append(item)
    return grouped
