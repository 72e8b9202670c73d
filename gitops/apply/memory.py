"""What a run remembers of each object for the next: its record, its children and its last good spec."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gitops.model.identity import Object, Ref
from state.rows import Json, Key, Record


class Produced(NamedTuple):
    """A child as it was written, which is enough to write it again without its controller."""

    parent: Ref
    body: Object
    owner_reference: bool
    shared: bool
    independent: bool
    status: Object | None = None

    @property
    def slot(self) -> tuple[Ref, Ref]:
        return self.parent, Ref.of(self.body)


@dataclass(frozen=True, slots=True)
class Memory:
    last_good: Object | None = None
    last_good_commit: str | None = None  # stands in for `last_good` where that may not be stored
    last_good_spec: str = ""  # its keyed hash
    children: tuple[Produced, ...] = ()  # those that exist now, parents first
    good_children: tuple[Produced, ...] = ()  # those that `last_good` produced
    fetched: Mapping[str, list[Object]] = field(default_factory=dict)  # by URL, for `last_good`
    credentials_sent: tuple[str, ...] = ()  # keyed hashes of each credential with the host that it went to
    encrypted: bool = False
    volatile: Sequence[str] = ()  # the fields that reading `last_good_commit` again would not give back

    def to_json(self) -> Json:
        data = {name: value for name in self.__slots__ if (value := getattr(self, name))}
        if self.children == self.good_children:
            data.pop("good_children", None)
        else:
            data["good_children"] = self.good_children
        for name in data.keys() & {"children", "good_children"}:
            data[name] = [[list(child.parent), *child[1:]] for child in data[name]]
        return data

    @classmethod
    def from_json(cls, data: Json) -> "Memory":
        children = _children(data.get("children", ()))
        good = _children(data["good_children"]) if "good_children" in data else children
        sent = tuple(data.get("credentials_sent", ()))
        return replace(cls(**data), children=children, good_children=good, credentials_sent=sent)


def _children(rows: Iterable[list[object]]) -> tuple[Produced, ...]:
    return tuple(Produced._make([Ref._make(parent), *rest]) for parent, *rest in rows)  # type: ignore[arg-type]


NOTHING = Memory()


class Ledger:
    """An environment's records as the run found them. Memories are large, so they are read on demand."""

    def __init__(
        self, records: Iterable[Record], details: Callable[[Collection[Key]], Mapping[Key, Json]], hash_key: str
    ) -> None:
        self.records = {Ref._make(record.key): record for record in records}
        self._details, self._key = details, hash_key.encode()[:64]
        self._memories: dict[Ref, Memory] = {}

    def preload(self, refs: Iterable[Ref]) -> None:
        if missing := [ref for ref in refs if ref in self.records and ref not in self._memories]:
            found = self._details(missing)
            self._memories |= {ref: Memory.from_json(found[ref]) if ref in found else NOTHING for ref in missing}

    def memory(self, ref: Ref) -> Memory:
        self.preload([ref])
        return self._memories.get(ref, NOTHING)

    def keyed_hash(self, text: str) -> str:
        """Keyed, so that a stored hash of a Secret cannot be looked up."""
        return hashlib.blake2b(text.encode(), key=self._key, digest_size=12).hexdigest()
