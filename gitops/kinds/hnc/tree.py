"""Read the tree of namespaces."""

from gitops.kinds.builtin import ANCHOR, HIERARCHY, ref_to
from gitops.kinds.interface import Context
from gitops.kinds.objects import text_at
from gitops.model.identity import Object, Ref, dig, namespace_ref

SUBNAMESPACE_OF = "hnc.x-k8s.io/subnamespace-of"
INCLUDED = "hnc.x-k8s.io/included-namespace"
HAS_FULL_CHILDREN = "hnc.gitops.sync/has-full-children"  # ours: it has children that no anchor of its own names
DEPTH_SUFFIX = ".tree.hnc.x-k8s.io/depth"
HIERARCHY_NAME = "hierarchy"
EXCLUDED_NAMESPACES = frozenset({"kube-system", "kube-public", "kube-node-lease", "hnc-system"})


def hierarchy_ref(namespace: str) -> Ref:
    return ref_to(HIERARCHY, HIERARCHY_NAME, namespace)


def namespace_body(name: str, labels: Object, annotations: Object) -> Object:
    parts = {"name": name, "labels": labels, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {key: part for key, part in parts.items() if part}}


def namespace_exists(name: str, context: Context) -> bool:
    return context.get(namespace_ref(name)) is not None or context.is_external(namespace_ref(name))


def anchored_in(namespace: str, context: Context) -> str:
    """The parent that a subnamespace names. Empty for a full namespace."""
    return text_at(context.get(namespace_ref(namespace)), "metadata", "annotations", SUBNAMESPACE_OF)


def lineage(namespace: str, context: Context) -> dict[str, Object]:
    """A namespace and its ancestors, nearest first, each with its hierarchy's spec. It stops short of a cycle."""
    found: dict[str, Object] = {}
    while namespace and namespace not in found:
        found[namespace] = spec = dig(context.get(hierarchy_ref(namespace)), "spec") or {}
        namespace = text_at(spec, "parent")
    return found


def children_of(namespace: str, context: Context) -> list[str]:
    """Only the parent of a full namespace has to read every hierarchy in the cluster."""
    if dig(context.get(namespace_ref(namespace)), "metadata", "annotations", HAS_FULL_CHILDREN):
        hierarchies = context.list(HIERARCHY.group, HIERARCHY.kind)
        return sorted(item["metadata"]["namespace"] for item in hierarchies if dig(item, "spec", "parent") == namespace)
    names = (anchor["metadata"]["name"] for anchor in context.list(ANCHOR.group, ANCHOR.kind, namespace))
    return sorted(name for name in names if anchored_in(name, context) == namespace)
