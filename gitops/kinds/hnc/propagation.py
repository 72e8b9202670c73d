"""The copies that a namespace gets of its ancestors' objects."""

from collections.abc import Mapping, Sequence

from gitops.kinds.hnc.hnc_configuration import propagation_modes
from gitops.kinds.hnc.managed import is_hnc_key
from gitops.kinds.hnc.selectors import is_selected
from gitops.kinds.interface import Child, Context, Origin
from gitops.kinds.objects import mapping_at, quoted, text_at, transferable, with_metadata
from gitops.model.directives import FORCE
from gitops.model.identity import SECRET, KindInfo, Object, Ref, dig
from gitops.model.problem import Problem, Refused, error

_INHERITED_FROM = "hnc.x-k8s.io/inherited-from"
_LOCAL_SECRET_TYPES = ("kubernetes.io/service-account-token", "helm.sh/release.v1")
_LOCAL_CONFIG_MAPS = ("kube-root-ca.crt", "istio-ca-root-cert")


def inherited_from(body: Object) -> str:
    """The namespace of a copy's source. Empty for an object that is no copy."""
    return text_at(body, "metadata", "labels", _INHERITED_FROM)


def inherit(
    namespace: str, ancestors: Sequence[str], labels: Mapping[str, str], context: Context
) -> tuple[list[Child], list[Problem]]:
    """The copies for a namespace with these labels and these ancestors, nearest first."""
    copies: list[Child] = []
    problems: list[Problem] = []
    for info, mode in propagation_modes(context).items():
        if mode == "Ignore":
            present = context.list(info.group, info.kind, namespace)
            copies += [_kept(item) for item in present if inherited_from(item)]
        elif mode != "Remove":
            chosen: dict[str, Child] = {}
            for source in _sources(info, ancestors, context):
                ref = Ref.of(source)
                if ref.name in chosen:
                    continue
                target = ref._replace(namespace=namespace)
                try:
                    if is_selected(source, labels, by_default=mode == "Propagate"):
                        chosen[ref.name] = _copy(source, target, context)
                except Refused as refusal:
                    problems += refusal.problems
                    if (earlier := context.get(target)) and inherited_from(earlier):
                        chosen[ref.name] = _kept(earlier)
            copies += chosen.values()
    return copies, problems


def _sources(info: KindInfo, ancestors: Sequence[str], context: Context) -> list[Object]:
    """The highest ancestor's come first, since they win."""
    found = (item for ancestor in reversed(ancestors) for item in context.list(info.group, info.kind, ancestor))
    return [item for item in found if not inherited_from(item) and not _stays_local(item, info)]


def _stays_local(source: Object, info: KindInfo) -> bool:
    metadata = source["metadata"]
    return bool(
        metadata.get("finalizers")
        or ((info.group, info.kind) == SECRET and source.get("type") in _LOCAL_SECRET_TYPES)
        or ((info.group, info.kind) == ("", "ConfigMap") and metadata["name"] in _LOCAL_CONFIG_MAPS)
        or "openshift.io/description" in mapping_at(metadata, "annotations")
    )


def _copy(source: Object, target: Ref, context: Context) -> Child:
    ref, present = Ref.of(source), context.get(target)
    if present and not inherited_from(present):
        message = (
            f"cannot propagate {ref} to namespace {quoted(target.namespace)}: "
            f"it would overwrite {target}; rename or remove one of them"
        )
        raise Refused(error("CannotPropagateObject", message, "metadata.name", subject=ref))
    return _child(_stamped(source, target, ref.namespace), (Origin("", "", ref, verbatim=True),))


def _kept(copy: Object) -> Child:
    return _child(_stamped(copy, Ref.of(copy), inherited_from(copy)), ())


def _child(body: Object, origins: tuple[Origin, ...]) -> Child:
    return Child(body, origins, owner_reference=False, independent=True)


def _stamped(source: Object, target: Ref, origin: str) -> Object:
    labels = {key: value for key, value in transferable(source, "labels").items() if not is_hnc_key(key)}
    labels |= {_INHERITED_FROM: origin, "app.kubernetes.io/managed-by": "hnc.x-k8s.io"}
    annotations = {key: value for key, value in transferable(source, "annotations").items() if not is_hnc_key(key)}
    if force := dig(source, "metadata", "annotations", FORCE):  # a copy must follow its source's immutable change
        annotations[FORCE] = force
    content = {key: value for key, value in source.items() if key != "status"}
    content["metadata"] = {"name": target.name, "namespace": target.namespace}
    return with_metadata(content, labels, annotations)
