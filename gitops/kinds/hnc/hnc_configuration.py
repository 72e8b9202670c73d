"""HNCConfiguration: which kinds propagate down the tree, besides Roles and RoleBindings."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field

from gitops.kinds.builtin import HNC_CONFIGURATION, ref_to
from gitops.kinds.conditions import causes, condition, conditions_of
from gitops.kinds.hnc.health import problem_conditions_health
from gitops.kinds.interface import Context, Kind, Outcome
from gitops.kinds.models import Fields, Resource
from gitops.kinds.objects import invalid_value, items_at, quoted, repeats, text_at
from gitops.model.health import Health
from gitops.model.identity import KindInfo, Object
from gitops.model.problem import Problem, error

CONFIG = ref_to(HNC_CONFIGURATION, "config")
_RBAC = "rbac.authorization.k8s.io"
_ALWAYS_PROPAGATED = ((_RBAC, "roles"), (_RBAC, "rolebindings"))


class ResourceMode(Fields):
    group: str = ""
    resource: str
    mode: Literal["Propagate", "Ignore", "Remove", "AllowPropagate"] = "Propagate"


class HNCConfigurationSpec(Fields):
    resources: list[ResourceMode] = Field(default_factory=list)


class HNCConfiguration(Resource):
    spec: HNCConfigurationSpec = Field(default_factory=HNCConfigurationSpec)


def propagation_modes(context: Context) -> dict[KindInfo, str]:
    """Each kind that HNC watches, with its mode."""
    modes = dict.fromkeys(_ALWAYS_PROPAGATED, "Propagate")
    for item in items_at(context.get(CONFIG), "spec", "resources"):
        modes.setdefault((text_at(item, "group"), text_at(item, "resource")), text_at(item, "mode") or "Propagate")
    infos = ((context.resource_info(*resource), mode) for resource, mode in modes.items())
    return {info: mode for info, mode in infos if info and info.namespaced}


def _resource_problem(item: ResourceMode, field: str, context: Context) -> Problem | None:
    def refusal(reason: str, cause: str) -> Problem:
        return error(reason, invalid_value(field, f"{item.resource}.{item.group}".rstrip("."), cause), field)

    info = context.resource_info(item.group, item.resource)
    if (item.group, item.resource) in _ALWAYS_PROPAGATED:
        return refusal("Invalid", "always uses the 'Propagate' mode and cannot be configured")
    if item.group == HNC_CONFIGURATION.group:
        return refusal("Invalid", "HNC's own objects cannot be propagated")
    if info is None:
        return refusal("ResourceNotFound", "resource not found; give its plural in lower case, and its group")
    return None if info.namespaced else refusal("ResourceNotNamespaced", "the resource is not namespaced")


class HNCConfigurationKind(Kind[HNCConfiguration]):
    info = HNC_CONFIGURATION
    model = HNCConfiguration

    def admit(self, new: HNCConfiguration, old: HNCConfiguration | None, context: Context) -> Iterator[Problem]:
        if new.name != CONFIG.name:
            message = f'metadata.name: Unsupported value: {quoted(new.name)}: supported values: "config"'
            yield error("Invalid", message, "metadata.name")
        for index, item in enumerate(new.spec.resources):
            if problem := _resource_problem(item, f"spec.resources[{index}]", context):
                yield problem
        for index, item in repeats(new.spec.resources, lambda item: (item.group, item.resource)):
            field = f"spec.resources[{index}]"
            yield error("MultipleConfigurationsForType", f"{field}: Duplicate value: {quoted(item.resource)}", field)

    def status(self, live: HNCConfiguration, outcome: Outcome, errors: Sequence[Problem], context: Context) -> Object:
        resources = [
            {"group": info.group, "version": version, "resource": info.plural, "mode": mode}
            for info, mode in propagation_modes(context).items()
            for version in info.versions[:1]
        ]
        failure = [condition("BadConfiguration", True, errors[0].reason, causes(errors))] if errors else []
        return {"resources": resources} | ({"conditions": failure} if failure else {})

    def health(self, live: Object, context: Context) -> Health:
        # HNC also sums up every namespace's conditions here. Those fail the objects of that namespace instead.
        own = [item for item in conditions_of(live) if item.get("type") != "NamespaceCondition"]
        return problem_conditions_health({"status": {"conditions": own}})

    def on_delete(self, live: HNCConfiguration, context: Context) -> Iterator[Problem]:
        yield error("Forbidden", "HNC forbids deleting its configuration; keep it in Git with no spec.resources")
