"""The models accept and refuse what upstream's CRDs do."""

import copy
from functools import cache

import pytest
import yaml

from gitops.kinds.parsing import parse
from gitops.kinds.registry import controller, kind_infos
from gitops.model.fieldpath import format_path
from gitops.model.identity import Ref
from gitops.validation.catalog import crd_kind_info
from tests.kinds.builders import control_plane, standalone
from tests.support.shared import shared

CRDS = sorted(shared("upstream/crds").glob("*.yaml"))
# Kubernetes' own types, which the models leave to the check of the child that holds them.
OPEN = {"affinity", "extraEnv", "serviceTemplate", "tolerations", "topologySpreadConstraints", "volumes"}


@cache
def load(file):
    return yaml.load(file.read_bytes(), yaml.CSafeLoader)


def misfits(body):
    return parse(controller(*Ref.of(body).group_kind), body)[1]


def fullest(schema):
    """A value with every field that the schema has."""
    if "enum" in schema:
        return schema["enum"][0]
    match schema.get("type"):
        case "object" if "additionalProperties" in schema:
            return {"key": fullest(schema["additionalProperties"])}
        case "object":
            return {name: fullest(inner) for name, inner in schema.get("properties", {}).items()}
        case "array":
            return [fullest(schema["items"])]
        case "integer":
            return schema.get("minimum", 1)
        case "boolean":
            return True
    return "1"


def places(schema, steps):
    yield steps, schema
    if len(steps) == 2 and steps[1] in OPEN:
        return
    inner = dict(schema.get("properties", {}))
    inner |= {0: schema["items"]} if "items" in schema else {}
    inner |= {"key": schema["additionalProperties"]} if "additionalProperties" in schema else {}
    for step, below in inner.items():
        yield from places(below, (*steps, step))


def cases(schema, steps):
    """Each value to try here, or below here, with whether the CRD takes it."""
    yield steps, 1.5, False
    for other in ("1", 1, True) if schema.get("type") in ("integer", "string", "boolean") else ():
        if type(other) is not type(fullest(schema)):
            yield steps, other, False
    for member in schema.get("enum", ()):
        yield steps, member, True
    if "enum" in schema:
        yield steps, "other", False
    if "minimum" in schema:
        yield steps, schema["minimum"] - 1, False
    if "minLength" in schema:
        yield steps, "", False
    if "properties" in schema and not (len(steps) == 2 and steps[1] in OPEN):
        yield (*steps, "surplus"), "1", False
        for name, inner in schema["properties"].items():
            yield (*steps, name), None, name not in schema.get("required", ()) or "default" in inner


def with_value(body, steps, value):
    changed = holder = copy.copy(body)
    for step in steps[:-1]:
        holder[step] = copy.copy(holder[step])
        holder = holder[step]
    holder[steps[-1]] = value
    return changed


@pytest.mark.parametrize("file", CRDS, ids=lambda file: file.stem)
def test_discovery_is_upstreams(file):
    info = crd_kind_info(load(file))
    assert kind_infos()[info.group, info.kind] == info == controller(info.group, info.kind).info


@pytest.mark.parametrize("file", CRDS, ids=lambda file: file.stem)
def test_every_field_of_the_crd_is_judged_as_the_crd_does(file):
    spec = load(file)["spec"]
    for version in spec["versions"]:
        schema = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
        head = {"apiVersion": f"{spec['group']}/{version['name']}", "kind": spec["names"]["kind"]}
        body = head | {"metadata": {"name": "x"}, "spec": fullest(schema)}
        assert misfits(body) == []
        for place, inner in places(schema, ("spec",)):
            for steps, value, accepted in cases(inner, place):
                fields = [problem.field for problem in misfits(with_value(body, steps, value))]
                assert fields == ([] if accepted else [format_path(steps)]), (steps, value)


def test_all_misfits_are_listed_in_the_servers_words():
    body = control_plane("a", type="k9s", postCreateHooks=[{"hookname": "x"}, None], globalVars={"a.b/c": 1})
    assert sorted(problem.message for problem in misfits(body)) == [
        'spec.globalVars[a.b/c]: Invalid value: "integer": must be of type string; put it in quotes',
        "spec.postCreateHooks[0].hookName: Required value",
        'spec.postCreateHooks[0].hookname: unknown field (did you mean "hookName"?)',
        'spec.postCreateHooks[1]: Invalid value: "null": must be of type object',
        'spec.type: Unsupported value: "k9s": supported values: "k8s", "ocm", "vcluster", "host", "external", "k3s"',
    ]


def test_a_python_name_is_no_field():
    [problem] = misfits(control_plane("a", post_create_hook="x"))
    assert problem.message == 'spec.post_create_hook: unknown field (did you mean "postCreateHook"?)'


def test_values_are_not_echoed():
    body = standalone(replicas="hunter2", imagePullPolicy="hunter2" * 20, resources={"limits": {"cpu": "hunter2"}})
    messages = [problem.message for problem in misfits(body)]
    assert len(messages) == 3
    assert "hunter2" not in "".join(messages)


def test_a_live_object_and_null_entries_are_read():
    live = control_plane("a", {"uid": "1", "managedFields": [{}], "labels": None}, globalVars={"a": None, "b": "1"})
    model, problems = parse(controller(*Ref.of(live).group_kind), live | {"status": {"anything": 1}})
    assert (problems, model.spec.global_vars, model.metadata.uid) == ([], {"b": "1"}, "1")
