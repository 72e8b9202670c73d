"""Objects as people name them on the command line."""

import click

from gitops.model.identity import KindInfo, Ref
from gitops.model.ownership import Owner
from gitops.model.problem import Refused, error
from gitops.pipeline.live import default_namespace, find_kind
from gitops.targets.embedded.backing import MemoryBacking
from gitops.targets.embedded.target import EmbeddedTarget
from gitops.targets.interface import Target
from state.store import EnvironmentStore


def split_name(kind: str, name: str | None) -> tuple[str, str | None]:
    """`KIND/NAME` means `KIND NAME`."""
    kind, _, inline = kind.partition("/")
    if inline and name:
        raise click.UsageError("give KIND NAME or KIND/NAME, not both")
    return kind, name or inline or None


def ref_of(store: EnvironmentStore, info: KindInfo, name: str, namespace: str | None) -> Ref:
    return Ref(info.group, info.kind, (namespace or default_namespace(store)) if info.namespaced else "", name)


def named_ref(store: EnvironmentStore, target: Target, kind: str, name: str | None, namespace: str | None) -> Ref:
    kind, name = split_name(kind, name)
    if name is None:
        raise click.UsageError("give the object's NAME after its KIND")
    return ref_of(store, find_kind(store, target, kind), name, namespace)


def ref_in_store(store: EnvironmentStore, kind: str, name: str | None, namespace: str | None) -> Ref:
    """Without asking a cluster: the store knows the kinds that it has objects or events of."""
    return named_ref(store, EmbeddedTarget(MemoryBacking(), Owner("nobody")), kind, name, namespace)


def not_found(ref: Ref, detail: str = "") -> Refused:
    where = f' in the namespace "{ref.namespace}"' if ref.namespace else ""
    return Refused(error("NotFound", f'{ref.kind} "{ref.name}" not found{where}{detail}'))
