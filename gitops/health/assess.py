"""Whether a live object is healthy, still on its way, or has failed."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gitops.health.builtin import OBSERVES_GENERATION, RULES
from gitops.health.conditions import count, progressing
from gitops.health.custom import custom_health, failure_in, promises_status
from gitops.health.explain import complaint, explanations
from gitops.health.rules import rule_health
from gitops.health.surroundings import Surroundings
from gitops.model.health import HEALTHY, Health
from gitops.model.identity import Object, Ref, dig
from gitops.model.problem import Refused
from gitops.model.settings import HealthRule
from gitops.targets.interface import Reader
from gitops.validation.catalog import builtin_kinds


def has_health(group: str, kind: str) -> bool:
    """False for a kind that is healthy by existing, such as ConfigMap. A user's rule may still give it one."""
    return (group, kind) in RULES or (group, kind) not in builtin_kinds()


def assess(
    live: Object,
    reader: Reader,
    rules: Sequence[HealthRule],
    kind_health: Callable[[Object], Health] | None = None,
    *,
    now: float,
    explain: bool = True,
) -> Health:
    """`now` is in seconds since the epoch. `explain` adds why it is not healthy, which takes further reads."""
    surroundings = Surroundings(reader, now)
    health = _verdict(live, surroundings, rules, kind_health, now)
    if health.state == "healthy" or not explain:
        return health
    return replace(health, message="; ".join([health.message, *explanations(live, surroundings)]))


def _verdict(
    live: Object,
    surroundings: Surroundings,
    rules: Sequence[HealthRule],
    kind_health: Callable[[Object], Health] | None,
    now: float,
) -> Health:
    key = Ref.of(live).group_kind
    if dig(live, "metadata", "deletionTimestamp"):
        finalizers = ", ".join(dig(live, "metadata", "finalizers") or ())
        return progressing(
            "it is being deleted" + (f", and waits on the finalizers {finalizers}" if finalizers else "")
        )
    rule = next((rule for rule in rules if (rule.group, rule.kind) == key), None)
    if not (rule or kind_health or has_health(*key)):
        return HEALTHY
    generation, seen = count(live, "metadata", "generation"), count(live, "status", "observedGeneration")
    # Some operators never set it, or leave it at 0.
    if seen < generation and (seen or (key in OBSERVES_GENERATION and not rule)):
        behind = f"has seen generation {seen}, not yet {generation}" if seen else "has not reported on it yet"
        return progressing(f"its controller {behind}")
    if rule:
        return rule_health(rule, live)
    if kind_health:
        health = kind_health(live)
        if health.state == "failed":
            return health
        refusal = complaint(live, surroundings)
        return Health("failed", "ReconcileError", refusal) if refusal else failure_in(live) or health
    if key in RULES:
        health = RULES[key](live, now)
        return HEALTHY if health.state != "healthy" and _awaits_a_consumer(live, surroundings) else health
    return custom_health(live) or _without_status(live, surroundings)


def _without_status(live: Object, surroundings: Surroundings) -> Health:
    group, _, version = live["apiVersion"].rpartition("/")
    try:
        crd = surroundings.crd(group, live["kind"])
    except Refused as refusal:
        # Namespace-only rights never show a CRD, and waiting would not change that.
        forbidden = all(problem.reason == "Forbidden" for problem in refusal.problems)
        return HEALTHY if forbidden else progressing(str(refusal))
    return progressing("its operator has not reported on it yet") if crd and promises_status(crd, version) else HEALTHY


def _awaits_a_consumer(live: Object, surroundings: Surroundings) -> bool:
    """Such a claim is bound only once a Pod uses it, and that Pod may be in a later wave."""
    annotations = dig(live, "metadata", "annotations") or {}
    if live["kind"] != "PersistentVolumeClaim" or "volume.kubernetes.io/selected-node" in annotations:
        return False
    try:
        classes = surroundings.within("", "storage.k8s.io", "StorageClass")
    except Refused:
        return False  # then it is reported as Pending, which it is
    name = dig(live, "spec", "storageClassName")
    lazy = any(
        item["metadata"]["name"] == name and item.get("volumeBindingMode") == "WaitForFirstConsumer" for item in classes
    )
    return lazy and dig(live, "status", "phase") == "Pending"
