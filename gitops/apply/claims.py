"""Who may write an object on the embedded target: its manifest, one parent, or several parents that share it."""

from collections.abc import Iterator, Mapping
from typing import Any

from gitops.apply.job import Job
from gitops.apply.memory import Produced
from gitops.model.equality import same
from gitops.model.fieldpath import child_path
from gitops.model.identity import Object, Ref, dig
from gitops.model.problem import Problem, error
from gitops.targets.embedded.target import GIT, EmbeddedTarget

MADE_FOR_SHARING = "made-for-sharing"  # a manager with no fields: no one else would miss this object
_CHILD, _SHARED = "child-of", "shared-by"


def manager_of(child: Produced) -> str:
    return "/".join((_SHARED if child.shared else _CHILD, *child.parent))


def parents_in(applied: Mapping[str, Object], *, shared: bool) -> Iterator[tuple[str, Ref]]:
    """Each manager that is a parent, with that parent."""
    for manager in applied:
        role, *parent = manager.split("/", 4)
        if role == (_SHARED if shared else _CHILD):
            yield manager, Ref._make(parent)


class Claims:
    def __init__(self, job: Job, target: EmbeddedTarget) -> None:
        self._job, self._target = job, target

    def settle(self, ref: Ref, manager: str, root: Ref) -> tuple[list[str], list[Problem]]:
        """For a sole claim on behalf of `root`: the managers that it replaces, or the one that stands in its way."""
        stored = self._target.objects.get(ref)
        holders = dict(parents_in(stored.applied, shared=False)) if stored else {}
        if stored and GIT in stored.applied:
            holders[GIT] = ref
        replaced, problems = [], []
        for other, holder in holders.items():
            if other == manager:
                continue
            replaced.append(other)  # a rival too, or the refused write would be checked as a blend of the two
            rival = self.root_of(holder) if other != GIT or self._is_wanted(ref) else None
            if rival is not None and (rival != root or other == GIT):
                ways = sorted((self._way(manager, root), self._way(other, rival)))
                problems.append(error("Duplicate", f"{ref} is defined twice: {' and '.join(ways)}", "metadata.name"))
        return replaced, problems

    def sharer(self, child: Produced) -> str:
        """The manager for a shared child's fields: another parent's, if that gives the very same ones.

        So thousands of siblings cost one entry. When that parent lets go, the object changes and the others rerun.
        """
        own, stored = manager_of(child), self._target.objects.get(child.slot[1])
        if stored is None or own in stored.applied:
            return own
        others = (manager for manager, _ in parents_in(stored.applied, shared=True))
        return next((manager for manager in others if same(stored.applied[manager], child.body)), own)

    def overrides_git(self, child: Produced) -> list[Problem]:
        """A shared child must not give a field another value than the object's own manifest does."""
        ref = Ref.of(child.body)
        stored = self._target.objects.get(ref)
        if not stored or GIT not in stored.applied or not self._is_wanted(ref):
            return []
        return [
            error("Duplicate", f"{path}: {self._job.where(ref)} sets this to another value", path)
            for path in _disagreements("", stored.applied[GIT] | {"apiVersion": None}, child.body)
        ]

    def yielding_to_own_manifest(self, child: Produced) -> Produced:
        """Of the labels that an object adds to itself, those that its manifest does not set."""
        stored = self._target.objects.get(child.parent) if child.slot[1] == child.parent else None
        if not stored or not (own := dig(stored.applied, GIT, "metadata", "labels")):
            return child
        metadata = child.body["metadata"]
        labels = {key: value for key, value in metadata.get("labels", {}).items() if key not in own}
        return child._replace(body=child.body | {"metadata": metadata | {"labels": labels}})

    def outlives_manifest(self, ref: Ref) -> bool:
        """Whether a parent in Git made this object and shares it, so that only its manifest's fields are pruned."""
        stored = self._target.objects.get(ref)
        sharers = parents_in(stored.applied, shared=True) if stored and MADE_FOR_SHARING in stored.applied else ()
        return any(self.root_of(parent) for _, parent in sharers)

    def has_manifest(self, ref: Ref) -> bool:
        """Whether a manifest in Git has been applied to this object, and so has it reconciled in its own right."""
        stored = self._target.objects.get(ref) if self._job.in_git(ref) else None
        return stored is not None and GIT in stored.applied

    def is_usurped(self, child: Produced) -> bool:
        """Whether another object now has this child's name."""
        stored = self._target.objects.get(child.slot[1])
        return not child.shared and stored is not None and manager_of(child) not in stored.applied

    def root_of(self, ref: Ref, seen: frozenset[Ref] = frozenset()) -> Ref | None:
        """The object in Git that causes this one, which may be itself."""
        if self._is_wanted(ref):
            return ref
        stored = self._target.objects.get(ref)
        for shared in (False, True):
            for _, parent in parents_in(stored.applied, shared=shared) if stored else ():
                if parent not in seen and (root := self.root_of(parent, seen | {ref})):
                    return root
        return None

    def _is_wanted(self, ref: Ref) -> bool:
        unit = self._job.units.get(ref)
        return unit is not None and (unit.desired is not None or unit.held == "kept")

    def _way(self, manager: str, root: Ref) -> str:
        if manager != GIT:
            return f"by {self._job.where(root)}, as its child"
        file, line = self._job.units[root].place
        return f"at {file}:{line}"


def _disagreements(path: str, left: Any, right: Any) -> Iterator[str]:
    if isinstance(left, dict) and isinstance(right, dict):
        for key in sorted(left.keys() & right.keys()):
            yield from _disagreements(child_path(path, key), left[key], right[key])
    elif left is not None and right is not None and not same(left, right):
        yield path
