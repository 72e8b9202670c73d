"""The three-way merge: set what is wanted, remove what no longer is, and leave what others set."""

from collections.abc import Iterable, Sequence
from typing import Any

from gitops.model.equality import same

# The lists that Kubernetes merges item by item, with each item's key. Any other list is replaced whole.
_METADATA_KEYS = {"ownerReferences": ("uid",), "finalizers": ()}
_BUILT_IN_KEYS = {
    **_METADATA_KEYS,
    **dict.fromkeys(
        ("containers", "initContainers", "env", "volumes", "imagePullSecrets", "secrets", "webhooks"), ("name",)
    ),
    "volumeMounts": ("mountPath",),
    "volumeDevices": ("devicePath",),
    "hostAliases": ("ip",),
    "ports": ("containerPort", "protocol"),
}
_SERVICE_KEYS = _BUILT_IN_KEYS | {"ports": ("port", "protocol")}
_GONE: Any = object()


class Merger:
    def __init__(self, kind: str, built_in: bool) -> None:
        self._list_keys = _METADATA_KEYS if not built_in else _SERVICE_KEYS if kind == "Service" else _BUILT_IN_KEYS

    def merge(self, live: Any, last: Any, wanted: Any, others: Sequence[Any] = (), name: str = "") -> Any:
        """`others` are the fields of co-owners, which stay even when `last` had them too."""
        if isinstance(live, list) and isinstance(wanted, list) and name in self._list_keys:
            live_items, wanted_items = self._by_key(name, live), self._by_key(name, wanted)
            if live_items is not None and wanted_items is not None:
                shared = [self._by_key(name, other) for other in others]
                merged = self._merge_entries(live_items, self._by_key(name, last), wanted_items, shared, whole=True)
                order = iter([key for key in wanted_items if key in merged])  # ours as in Git, theirs where they are
                return [merged[next(order) if key in wanted_items else key] for key in merged]
        if isinstance(live, dict) and isinstance(wanted, dict):
            return self._merge_entries(live, last, wanted, others)
        return wanted

    def covers(self, live: Any, fields: Any, name: str = "") -> bool:
        """Whether the live value still has every one of these fields."""
        if fields is None or (live is None and fields in ({}, [])):
            return True
        if isinstance(fields, dict) and isinstance(live, dict):
            return all(self.covers(live.get(key), value, key) for key, value in fields.items())
        if isinstance(fields, list) and isinstance(live, list):
            live_items, items = self._by_key(name, live), self._by_key(name, fields)
            if live_items is not None and items is not None:
                return self.covers(live_items, items)
            return len(live) == len(fields) and all(map(self.covers, live, fields))
        return same(live, fields)

    def _merge_entries(
        self, live: dict[Any, Any], last: Any, wanted: dict[Any, Any], others: Iterable[Any], whole: bool = False
    ) -> dict[Any, Any]:
        last = last if isinstance(last, dict) else {}
        co_owners = [other for other in others if isinstance(other, dict)]
        merged = {}
        for key, value in live.items():
            shared = [other[key] for other in co_owners if key in other]
            if key in wanted:
                value = self.merge(value, last.get(key), wanted[key], shared, key)
            elif key in last and not (whole and shared):
                value = _GONE if whole else self._remainder(value, last[key], shared, key)
            if value is not _GONE:
                merged[key] = value
        return merged | {key: value for key, value in wanted.items() if key not in live}

    def _remainder(self, live: Any, last: Any, shared: Sequence[Any], name: str) -> Any:
        """What is left of a field that is no longer wanted: only what others put into it."""
        if isinstance(live, dict) or self._by_key(name, live) is not None:
            return self.merge(live, last, type(live)(), shared, name) or _GONE
        return live if shared else _GONE

    def _by_key(self, name: str, items: Any) -> dict[Any, Any] | None:
        """None unless this is a list that merges, and each item has a key of its own."""
        fields = self._list_keys.get(name)
        if fields is None or not isinstance(items, list):
            return None
        if not fields:
            keyed = {repr(item): item for item in items}
        else:
            keyed = {
                repr([item.get(field) or "TCP" for field in fields]): item  # TCP is the one defaulted part of a key
                for item in items
                if isinstance(item, dict) and fields[0] in item
            }
        return keyed if len(keyed) == len(items) else None


def merge_patch(value: Any, patch: Any) -> Any:
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    value = value if isinstance(value, dict) else {}
    patched = value | {key: merge_patch(value.get(key), item) for key, item in patch.items()}
    return {key: item for key, item in patched.items() if patch.get(key, _GONE) is not None}
