"""What Kratix's admission refuses in a Promise's pipelines."""

from collections.abc import Iterator

from gitops.kinds.builtin import PROMISE, api_version
from gitops.kinds.objects import invalid_value, items_at, mapping_at, quoted, repeats, text_at
from gitops.model.fieldpath import child_path
from gitops.model.identity import Object
from gitops.model.problem import Problem, error
from gitops.validation.names import dns_label_errors, label_key_errors, label_value_errors

_LONGEST_ID = 60


def pipeline_problems(promise: str, workflow: str, action: str, pipelines: list[Object]) -> Iterator[Problem]:
    field = f"spec.workflows.{workflow}.{action}"
    for index, pipeline in enumerate(pipelines):
        yield from _one_pipeline(pipeline, f"{field}[{index}]", f"{promise}-{workflow}-{action}")
    for index, pipeline in repeats(pipelines, _name):
        where = f"{field}[{index}].metadata.name"
        cause = f'duplicate pipeline name {quoted(_name(pipeline))} in workflow "{workflow}" action "{action}"'
        yield error("Invalid", f"{where}: {cause}", where)


def _name(pipeline: Object) -> str:
    return text_at(pipeline, "metadata", "name")


def _invalid(field: str, value: str, cause: str) -> Problem:
    return error("Invalid", invalid_value(field, value, cause), field)


def _one_pipeline(pipeline: Object, field: str, id_prefix: str) -> Iterator[Problem]:
    for key, wanted in (("apiVersion", api_version(PROMISE)), ("kind", "Pipeline")):
        if pipeline.get(key) != wanted:
            yield _invalid(f"{field}.{key}", text_at(pipeline, key), f'unsupported pipeline: must be "{wanted}"')
    name = _name(pipeline)
    if len(f"{id_prefix}-{name}") > _LONGEST_ID:
        cause = f'too long: "{id_prefix}-<name>" names its resources and cannot be longer than {_LONGEST_ID} characters'
        yield _invalid(f"{field}.metadata.name", name, cause)
    for key, value in mapping_at(pipeline, "metadata", "labels").items():
        where = child_path(f"{field}.metadata.labels", key)
        yield from (_invalid(where, key, f"invalid label key: {cause}") for cause in label_key_errors(key))
        faults = label_value_errors(value) if isinstance(value, str) else ["must be of type string"]
        yield from (_invalid(where, str(value), f"invalid label value: {cause}") for cause in faults)
    yield from _containers(items_at(pipeline, "spec", "containers"), f"{field}.spec.containers")


def _containers(containers: list[Object], field: str) -> Iterator[Problem]:
    """What would make the API server refuse the pipeline's Job."""
    for index, container in enumerate(containers):
        for key in ("name", "image"):
            if not text_at(container, key):
                yield error("Invalid", f"{field}[{index}].{key}: Required value", f"{field}[{index}].{key}")
        if name := text_at(container, "name"):
            yield from (_invalid(f"{field}[{index}].name", name, cause) for cause in dns_label_errors(name))
    for index, container in repeats(containers, lambda item: text_at(item, "name")):
        if name := text_at(container, "name"):
            yield error("Invalid", f"{field}[{index}].name: Duplicate value: {quoted(name)}", f"{field}[{index}].name")
