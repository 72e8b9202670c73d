"""The health of a custom resource, from the conventions that operators share."""

import re

from gitops.health.conditions import conditions_of, described, failed, maps, progressing, says
from gitops.model.health import HEALTHY, Health
from gitops.model.identity import Object, dig

_READINESS = ("Ready", "Available", "Healthy", "Established", "Succeeded", "Complete", "Programmed", "Reconciled")
_FAILURE_WHEN = (("Synced", "False"), ("Stalled", "True"), ("Failed", "True"), ("Degraded", "True"))
_PHASE_FIELDS = ("phase", "state", "status")
_FAILED_PHASE = re.compile(r"fail(ed|ure)?|error(ed)?|degraded|invalid|unhealthy", re.IGNORECASE)
_PASSING_PHASE = re.compile(
    r"pending|progressing|in ?progress|provisioning|creating|initiali[sz]ing|installing|starting|deploying|updating"
    r"|upgrading|scaling ?(up|down)?|reconciling|waiting|terminating|deleting|unknown|not ?ready|unavailable|new",
    re.IGNORECASE,
)
_STATUS_COLUMN = re.compile(
    rf"\.status\.(conditions\[.*['\"]({'|'.join(_READINESS)}|Synced)['\"].*|{'|'.join(_PHASE_FIELDS)}|ready)"
)


def failure_in(live: Object) -> Health | None:
    """A condition that means failure, whatever the others say."""
    conditions = conditions_of(live)
    for name, status in _FAILURE_WHEN:
        if says(found := conditions.get(name), status) and found and not _is_stale(found, live):
            return failed(described(found))
    return None


def custom_health(live: Object) -> Health | None:
    """None when the status says nothing either way."""
    if failure := failure_in(live):
        return failure
    conditions = conditions_of(live)
    phase = next(
        (value for field in _PHASE_FIELDS if isinstance(value := dig(live, "status", field), str) and value), ""
    )
    said = ": ".join(str(part) for part in (f"its phase is {phase}", dig(live, "status", "message")) if part)
    if _FAILED_PHASE.fullmatch(phase):
        return failed(said)
    if says(conditions.get("Reconciling"), "True"):
        return progressing(described(conditions["Reconciling"]))
    readiness = next((conditions[name] for name in _READINESS if name in conditions), None)
    for condition in filter(None, (readiness, *(conditions.get(name) for name in ("Synced", "Reconciled")))):
        if _is_stale(condition, live):
            return progressing(f"its {condition['type']} condition is about an earlier spec")
        if not says(condition, "True"):
            return progressing(described(condition))
    if readiness:
        return HEALTHY
    if _PASSING_PHASE.fullmatch(phase):
        return progressing(said)
    if isinstance(ready := dig(live, "status", "ready"), bool):
        return HEALTHY if ready else progressing("status.ready is false")
    return HEALTHY if phase else None


def promises_status(crd: Object, version: str) -> bool:
    """Whether the CRD shows that its operator says when a resource is ready.

    A `status` with conditions is not enough: a ServiceMonitor has one, and usually nothing ever fills it.
    """
    served = next((item for item in maps(dig(crd, "spec", "versions")) if item.get("name") == version), {})
    if any(
        _STATUS_COLUMN.fullmatch(str(column.get("jsonPath"))) for column in maps(served.get("additionalPrinterColumns"))
    ):
        return True
    fields = dig(served, "schema", "openAPIV3Schema", "properties", "status", "properties")
    types = dig(fields, "conditions", "items", "properties", "type", "enum") or ()
    return dig(fields, "phase") is not None or any(name in _READINESS for name in types)


def _is_stale(condition: Object, live: Object) -> bool:
    seen, generation = condition.get("observedGeneration"), dig(live, "metadata", "generation")
    return isinstance(seen, int) and isinstance(generation, int) and 0 < seen < generation
