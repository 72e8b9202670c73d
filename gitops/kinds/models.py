"""The bases of every kind's model. They read data as an API server reads a custom resource."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from gitops.model.identity import Object, Ref, group_of


def _without_nulls(value: Any) -> Any:
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value


def _only_text(value: Any) -> dict[str, str]:
    return {key: item for key, item in value.items() if isinstance(item, str)} if isinstance(value, dict) else {}


StringMap = Annotated[dict[str, str], BeforeValidator(_without_nulls)]
NonEmpty = Annotated[str, Field(min_length=1)]
Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]
Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]


class Fields(BaseModel):
    """An object with known fields: `hook_name` reads `hookName`, nothing is coerced, and unknown fields are refused."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict) or None not in data.values():
            return data
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in data.items() if value is not None or key not in known}

    def as_written(self) -> Object:
        """The fields that were given, under their names in the manifest."""
        return self.model_dump(by_alias=True, exclude_unset=True)


class Metadata(Fields):
    """What a kind may want of the metadata. The target checks its rules, so faults in it are not reported twice."""

    model_config = ConfigDict(extra="ignore")

    name: str
    namespace: str = ""
    uid: str = ""
    generation: int = 1
    labels: Annotated[dict[str, str], BeforeValidator(_only_text)] = Field(default_factory=dict)
    annotations: Annotated[dict[str, str], BeforeValidator(_only_text)] = Field(default_factory=dict)


class Resource(Fields):
    """A whole object. Subclasses add `spec`."""

    api_version: str
    kind: str
    metadata: Metadata
    status: Any = None

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def ref(self) -> Ref:
        return Ref(group_of(self.api_version), self.kind, self.metadata.namespace, self.metadata.name)
