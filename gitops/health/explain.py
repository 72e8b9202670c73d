"""Why an object is stuck: what its Pods wait for, and the latest Warning event about it or them."""

from collections.abc import Iterator, Sequence

from gitops.health.builtin import pod_trouble
from gitops.health.conditions import maps
from gitops.health.surroundings import Surroundings
from gitops.model.identity import Object, Ref, dig
from gitops.model.problem import Refused

_RUN_PODS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job")


def explanations(live: Object, surroundings: Surroundings) -> Iterator[str]:
    ref = Ref.of(live)
    family = [live]
    if ref.kind in _RUN_PODS and ref.group in ("", "apps", "batch"):
        try:
            pods = [pod for pod in surroundings.within(ref.namespace, "", "Pod") if _selects(live, pod)]
        except Refused as refusal:
            yield str(refusal)
        else:
            family += pods
            yield from _pod_causes(pods)
    try:
        events = surroundings.within(ref.namespace or "default", "", "Event")
    except Refused as refusal:
        yield str(refusal)
    else:
        if warnings := [event for event in events if _is_warning_about(event, family)]:
            latest = max(warnings, key=_time_of)
            subject = "{kind}/{name}".format_map(latest["involvedObject"])
            yield f"latest warning, on {subject}: {latest.get('reason')}: {latest.get('message')}"


def _pod_causes(pods: Sequence[Object]) -> Iterator[str]:
    troubled = [(pod, trouble) for pod in pods if (trouble := pod_trouble(pod))]
    if troubled:
        # The newest Pod is of the rollout under way, unless it has only begun to start.
        pod, trouble = max(
            troubled,
            key=lambda item: ("ContainerCreating" not in item[1], dig(item[0], "metadata", "creationTimestamp") or ""),
        )
        more = f" (and {len(troubled) - 1} more)" if len(troubled) > 1 else ""
        yield f"Pod {pod['metadata']['name']}{more}: {trouble}"


def _selects(workload: Object, pod: Object) -> bool:
    selector, labels = dig(workload, "spec", "selector") or {}, dig(pod, "metadata", "labels") or {}
    wanted = selector if workload["kind"] == "ReplicationController" else selector.get("matchLabels") or {}
    terms = maps(selector.get("matchExpressions"))
    return bool(wanted or terms) and wanted.items() <= labels.items() and all(_holds(term, labels) for term in terms)


def _holds(term: Object, labels: Object) -> bool:
    present = labels.get(term["key"]) in term["values"] if term.get("values") else term["key"] in labels
    return present == (term["operator"] in ("In", "Exists"))


def _is_warning_about(event: Object, family: Sequence[Object]) -> bool:
    if event.get("type") != "Warning" or dig(event, "source", "component") == "gitops":  # ours would quote themselves
        return False
    subject, head = event.get("involvedObject") or {}, family[0]
    if head["kind"] == "Deployment" and subject.get("kind") == "ReplicaSet":  # such as a quota that refuses its Pods
        return str(subject.get("name")).rpartition("-")[0] == str(head["metadata"]["name"])
    return any(
        (subject.get("kind"), subject.get("name")) == (member["kind"], member["metadata"]["name"])
        and subject.get("uid") in (None, member["metadata"].get("uid"))
        for member in family
    )


def _time_of(event: Object) -> str:
    times = (dig(event, "series", "lastObservedTime"), event.get("lastTimestamp"), event.get("eventTime"))
    return str(next(filter(None, times), None) or dig(event, "metadata", "creationTimestamp") or "")
