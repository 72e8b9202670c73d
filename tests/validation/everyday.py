"""The cases of everyday.yaml."""

from typing import NamedTuple

from gitops.model.fieldpath import parse_path
from tests.validation.mutations import GONE, HERE, changed, load, seeds


class Case(NamedTuple):
    title: str
    before: dict | None
    body: dict


def everyday_cases():
    by_name = {seed["metadata"]["name"]: seed for seed in seeds()}
    [written] = load(HERE / "everyday.yaml")
    for number, (name, *steps) in enumerate(written):
        states = [changed(by_name[name], ("metadata", "name"), f"everyday-{number}")]
        for step in steps:
            states.append(_edited(states[-1], step))
        yield Case(f"{name}: {steps}", states[1] if len(steps) > 1 else None, states[-1])


def _edited(body, edits):
    pod = "spec" if body["kind"] == "Pod" else "spec.template.spec"
    for path, value in edits.items():
        steps = parse_path(path.replace("^", "~.containers[0]").replace("~", pod))
        body = changed(body, steps, GONE if value is None else value)
    return body
