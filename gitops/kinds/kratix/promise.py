"""Promise: an API, which becomes a CRD, and the pipelines that serve it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

from pydantic import Field

from gitops.kinds.builtin import PROMISE, ref_to
from gitops.kinds.conditions import causes, condition, conditions_of, explanation, find_condition
from gitops.kinds.interface import Child, Context, Kind, Needs, Origin, Outcome
from gitops.kinds.kratix.api import crd_of
from gitops.kinds.kratix.labels import VERSION, made_by_kratix
from gitops.kinds.kratix.pipelines import pipeline_problems
from gitops.kinds.models import Fields, Resource, StringMap
from gitops.kinds.objects import invalid_value, items_at, mapping_at, quoted, text_at
from gitops.model.health import HEALTHY, Health
from gitops.model.identity import CRD, Object, Ref, dig
from gitops.model.problem import Problem, error, warning
from gitops.validation.catalog import crd_kind_info

_INSTALLED = "Requirement installed"
_IMMUTABLE = ("metadata.name", "kind", "apiVersion", "spec.names")


class DestinationSelector(Fields):
    match_labels: StringMap = Field(default_factory=dict)


class RequiredPromise(Fields):
    name: str = ""
    version: str = ""


class Triggers(Fields):
    configure: list[Object] = Field(default_factory=list)
    delete: list[Object] = Field(default_factory=list)


class WorkflowConfig(Fields):
    pipeline_namespace: str = ""
    reconciliation_interval: str = ""


class Workflows(Fields):
    config: WorkflowConfig = Field(default_factory=WorkflowConfig)
    promise: Triggers = Field(default_factory=Triggers)
    resource: Triggers = Field(default_factory=Triggers)


class PromiseSpec(Fields):
    api: Object | None = None
    dependencies: list[Object] = Field(default_factory=list)
    destination_selectors: list[DestinationSelector] = Field(default_factory=list)
    required_promises: list[RequiredPromise] = Field(default_factory=list)
    workflows: Workflows = Field(default_factory=Workflows)


class Promise(Resource):
    spec: PromiseSpec = Field(default_factory=PromiseSpec)


def crd_refs(body: Object) -> list[Ref]:
    name = text_at(body, "spec", "api", "metadata", "name")
    return [Ref(*CRD, "", name)] if name else []


def _api_problems(new: Promise, api: Object, is_new: bool, context: Context) -> Iterator[Problem]:
    crd, dropped = crd_of(api, new.name)
    yield from dropped
    wanted = {"apiVersion": f"{CRD[0]}/v1", "kind": CRD[1]}
    wrong = [key for key in wanted if api.get(key) != wanted[key]]
    for key in wrong:
        field = f"spec.api.{key}"
        yield error("Invalid", invalid_value(field, text_at(api, key), f'must be "{wanted[key]}"'), field)
    if is_new and dig(api, "spec", "scope") == "Cluster":
        field = "spec.api.spec.scope"
        yield error("Invalid", invalid_value(field, "Cluster", "promise api needs to be namespace scoped"), field)
    if not text_at(api, "metadata", "name"):
        yield error("Invalid", "spec.api.metadata.name: Required value", "spec.api.metadata.name")
    elif not wrong:
        lead = "invalid CRD" if is_new else "invalid CRD changes"
        for problem in context.check(crd):
            field = f"spec.api.{problem.field}" if problem.field else "spec.api"
            yield replace(problem, message=f"{lead}: {problem.message}", field=field)


def _api_changes(new: Object | None, old: Object) -> Iterator[Problem]:
    if not new:
        yield error("Invalid", "spec.api: Forbidden: cannot remove API from existing promise", "spec.api")
        return
    for path in _IMMUTABLE:
        if dig(new, *path.split(".")) != dig(old, *path.split(".")):
            yield error("Invalid", f"spec.api.{path}: Invalid value: field is immutable", f"spec.api.{path}")


def _requirement_state(name: str, version: str, context: Context, seen: set[str]) -> str:
    """`seen` holds the Promises already looked into, so that Promises which require each other are available."""
    ref = ref_to(PROMISE, name)
    required = context.get(ref) if name else None
    if required is None:
        return _INSTALLED if context.is_external(ref) else "Requirement not installed"
    if text_at(required, "metadata", "labels", VERSION) != version:
        return "Requirement not installed at the specified version"
    if name not in seen:
        seen.add(name)
        for item in items_at(required, "spec", "requiredPromises"):
            if _requirement_state(text_at(item, "name"), text_at(item, "version"), context, seen) != _INSTALLED:
                return "Requirement not available"
    return _INSTALLED


def promise_health(live: Object) -> Health:
    for found in conditions_of(live):
        unreconciled = found.get("type") == "Reconciled" and found.get("status") == "False"
        if unreconciled or found.get("reason") == "ConfigureWorkflowFailed":
            return Health("failed", "PromiseUnavailable", f"{found.get('type')}=False: {explanation(found)}")
    available = find_condition(live, "Available")
    if available:
        is_available = available.get("status") == "True"
    else:  # older releases of Kratix have no such condition
        is_available = "Available" in (dig(live, "status", "status"), dig(live, "status", "kratix", "status"))
    if is_available:
        return HEALTHY
    requirements = find_condition(live, "RequirementsFulfilled")
    if requirements.get("status") == "False":
        return Health("progressing", "Progressing", explanation(requirements), "spec.requiredPromises")
    return Health("progressing", "Progressing", "Kratix has not reported the Promise Available yet")


class PromiseKind(Kind[Promise]):
    info = PROMISE
    model = Promise
    columns: ClassVar = {
        "STATUS": lambda live: dig(live, "status", "status"),
        "KIND": lambda live: dig(live, "status", "kind"),
        "API VERSION": lambda live: dig(live, "status", "apiVersion"),
        "VERSION": lambda live: dig(live, "status", "version"),
        "MESSAGE": lambda live: dig(live, "status", "message"),
    }

    def needs(self, body: Object) -> Needs:
        defined = crd_kind_info(mapping_at(body, "spec", "api"))
        return Needs(provides=crd_refs(body), provides_kinds=[defined] if defined else [])

    def admit(self, new: Promise, old: Promise | None, context: Context) -> Iterator[Problem]:
        old_api = old.spec.api if old else None
        if new.spec.api:
            yield from _api_problems(new, new.spec.api, not old_api, context)
        if old_api:
            yield from _api_changes(new.spec.api, old_api)
        for index, dependency in enumerate(new.spec.dependencies):
            if not text_at(dependency, "kind"):
                field = f"spec.dependencies[{index}].kind"
                yield error("Invalid", f"{field}: Required value", field)
        for workflow, triggers in (("promise", new.spec.workflows.promise), ("resource", new.spec.workflows.resource)):
            yield from pipeline_problems(new.name, workflow, "configure", triggers.configure)
            yield from pipeline_problems(new.name, workflow, "delete", triggers.delete)

    def reconcile(self, live: Promise, context: Context) -> Outcome:
        states, problems = [], []
        for index, required in enumerate(live.spec.required_promises):
            state = _requirement_state(required.name, required.version, context, {live.name})
            states.append({"name": required.name, "version": required.version, "state": state})
            if state != _INSTALLED:
                field = f"spec.requiredPromises[{index}]"
                cause = f"{state}: the Promise is unavailable without {quoted(required.name)} {required.version}"
                problems.append(warning("RequirementsNotInstalled", f"{field}: {cause}".rstrip(), field))
        children = []
        if live.spec.api:
            crd, _ = crd_of(live.spec.api, live.name)
            children.append(Child(crd, (Origin("", "spec.api", verbatim=True),)))
        return Outcome(children, problems, facts={"requirements": states})

    def status(self, live: Promise, outcome: Outcome, errors: Sequence[Problem], context: Context) -> Object:
        requirements = outcome.facts.get("requirements", [])
        fulfilled = all(item["state"] == _INSTALLED for item in requirements)
        available = fulfilled and not errors
        unmet = "" if fulfilled else causes(outcome.problems)
        message = causes(errors) or unmet
        summary = {
            "status": "Available" if available else "Unavailable",
            "version": live.metadata.labels.get(VERSION, ""),
        }
        if (defined := crd_kind_info(live.spec.api or {})) and defined.versions:
            summary |= {"kind": defined.kind, "apiVersion": f"{defined.group}/{defined.versions[0]}"}
        conditions = [
            condition("Available", available, "PromiseAvailable" if available else "PromiseUnavailable", message),
            condition(
                "RequirementsFulfilled",
                fulfilled,
                "RequirementsInstalled" if fulfilled else "RequirementsNotInstalled",
                unmet,
            ),
        ]
        if errors:
            conditions.append(condition("Reconciled", False, "ReconcileError", message))
        optional = {"message": message, "requiredPromises": requirements}
        return {
            **summary,
            "kratix": summary,
            "workflows": len(live.spec.workflows.promise.configure),
            "workflowsSucceeded": 0,
            "workflowsFailed": 0,
            "conditions": conditions,
            **{key: value for key, value in optional.items() if value},
        }

    def health(self, live: Object, context: Context) -> Health:
        return promise_health(live)

    def takes(self, live: Object, context: Context) -> list[Ref]:
        return crd_refs(live)

    def operator_made(self, content: Object) -> bool:
        return made_by_kratix(content)
