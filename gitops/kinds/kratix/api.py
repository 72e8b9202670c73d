"""The CRD that a Promise's `spec.api` becomes."""

from collections.abc import Mapping
from typing import Any

from gitops.kinds.kratix.labels import PROMISE_NAME
from gitops.kinds.objects import items_at, mapping_at, with_metadata
from gitops.model.fieldpath import child_path
from gitops.model.identity import Object
from gitops.model.problem import Problem, warning
from gitops.validation.suggest import did_you_mean

_STATUS_SCHEMA = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_SCHEMA_MAPS = ("properties", "patternProperties", "definitions")
_SUBSCHEMAS = ("items", "additionalProperties", "additionalItems", "allOf", "anyOf", "oneOf", "not")
_SCHEMA_VALUES = (
    "$ref $schema default dependencies description enum example exclusiveMaximum exclusiveMinimum externalDocs format "
    "id maxItems maxLength maxProperties maximum minItems minLength minProperties minimum multipleOf nullable pattern "
    "required title type uniqueItems x-kubernetes-embedded-resource x-kubernetes-int-or-string "
    "x-kubernetes-list-map-keys x-kubernetes-list-type x-kubernetes-map-type x-kubernetes-preserve-unknown-fields "
    "x-kubernetes-validations"
)


def _leaves(names: str) -> dict[str, str | None]:
    return dict.fromkeys(names.split())


# For each type in a CRD, its fields and their types; None where the content is taken as it is.
_TYPES: Mapping[str, Mapping[str, str | None]] = {
    "crd": _leaves("apiVersion kind metadata status") | {"spec": "spec"},
    "spec": _leaves("group scope conversion preserveUnknownFields") | {"names": "names", "versions": "version"},
    "names": _leaves("plural singular shortNames kind listKind categories"),
    "version": _leaves("name served storage deprecated deprecationWarning subresources selectableFields")
    | {"schema": "validation", "additionalPrinterColumns": "column"},
    "column": _leaves("name type format description priority jsonPath"),
    "validation": {"openAPIV3Schema": "schema"},
    "schema": _leaves(_SCHEMA_VALUES) | dict.fromkeys(_SUBSCHEMAS, "schema") | dict.fromkeys(_SCHEMA_MAPS, "schemas"),
}


def crd_of(api: Object, promise: str) -> tuple[Object, list[Problem]]:
    """The CRD, with a warning for each unknown field: Kratix drops those without a word."""
    dropped: list[Problem] = []
    crd = _known_fields(api, "crd", "spec.api", dropped)
    crd.pop("status", None)
    crd["metadata"] = authored_metadata(crd)
    for version in items_at(crd, "spec", "versions"):
        if root := mapping_at(version, "schema", "openAPIV3Schema"):
            if isinstance(root.get("properties"), dict | None):
                root["properties"] = {"status": _STATUS_SCHEMA} | (root.get("properties") or {})
            version["subresources"] = mapping_at(version, "subresources") | {"status": {}}
    return with_metadata(crd, {PROMISE_NAME: promise}, {}), dropped


def authored_metadata(body: Object) -> Object:
    """Of a cluster-scoped object's metadata, the parts that are not the server's to set."""
    metadata = mapping_at(body, "metadata")
    return {key: metadata[key] for key in ("name", "labels", "annotations") if metadata.get(key) is not None}


def _known_fields(value: Any, type_: str | None, field: str, dropped: list[Problem]) -> Any:
    if type_ is None or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_known_fields(item, type_, child_path(field, index), dropped) for index, item in enumerate(value)]
    fields = dict.fromkeys(value, "schema") if type_ == "schemas" else _TYPES[type_]
    kept = {}
    for key, item in value.items():
        place = child_path(field, key)
        if key in fields:
            kept[key] = _known_fields(item, fields[key], place, dropped)
        else:
            message = f"{place}: unknown field, left out of the CRD{did_you_mean(key, fields)}"
            dropped.append(warning("UnknownField", message, place))
    return kept
