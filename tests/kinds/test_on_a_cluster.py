"""What the kinds make of objects that the real operators wrote."""

import pytest

from gitops.kinds.parsing import parse
from gitops.kinds.registry import controller
from gitops.model.identity import Ref
from gitops.model.problem import Refused, error
from gitops.model.settings import Settings
from gitops.validation.catalog import builtin_kinds
from tests.kinds import builders as b

SUBNAMESPACE = {"hnc.x-k8s.io/subnamespace-of": "root"}
RELEASED = {"kratix.io/promise-release-name": "redis"}


class Cluster:
    """A context over fixed objects, from which no URL can be reached."""

    rehearsal = True

    def __init__(self, *objects, **settings):
        self.objects = {Ref.of(body): body for body in objects}
        self.settings = Settings(**settings)
        self.get = self.objects.get

    def list(self, group, kind, namespace=None):
        found = self.objects.items()
        return [body for ref, body in found if ref.group_kind == (group, kind) and namespace in (None, ref.namespace)]

    def is_external(self, ref):
        return False

    def kind_info(self, group, kind):
        return builtin_kinds().get((group, kind))

    def resource_info(self, group, plural):
        return next((info for info in builtin_kinds().values() if (info.group, info.plural) == (group, plural)), None)

    def fetch(self, url, **_):
        raise Refused(error("FetchFailed", "no route to host"))

    def rehearse(self, body):
        model, _ = parse(kind_of(body), body)
        outcome = kind_of(body).reconcile(model, self)
        problems = [*kind_of(body).admit(model, None, self), *outcome.problems]
        return [(found.severity, found.field) for found in problems], [str(Ref.of(c.body)) for c in outcome.children]


def kind_of(body):
    return controller(*Ref.of(body).group_kind)


def with_status(body, conditions=None, **status):
    listed = [{"type": name, "status": value, "message": "why"} for name, value in (conditions or {}).items()]
    return body | {"status": status | ({"conditions": listed} if listed else {})}


PLANE, HOOK = b.control_plane("edge", {"generation": 2}, postCreateHook="setup"), b.hook("setup", b.config_map("a"))
READY = {"Ready": "True", "Synced": "True"}
APPLIED = {"setup": True}
ANCHOR = b.anchor("team", "root", labels=b.pairs(env="prod"))
LABELLED = b.namespace("team", labels={"env": "prod"}, annotations=SUBNAMESPACE)
INSTALLED = with_status(b.release(), status="Installed")
PROMISE = b.promise(labels=RELEASED, api=b.api())
SPLUNK = b.standalone(replicas=2)

HEALTH = {
    "plane without status": (PLANE, [HOOK], "progressing"),
    "plane ready": (with_status(PLANE, READY, postCreateHooks=APPLIED, observedGeneration=2), [HOOK], "healthy"),
    "plane of an old operator": (
        with_status(PLANE, READY, postCreateHooks=APPLIED, observedGeneration=0),
        [HOOK],
        "healthy",
    ),
    "plane stale": (with_status(PLANE, READY, postCreateHooks=APPLIED, observedGeneration=1), [HOOK], "progressing"),
    "plane ready, not synced": (with_status(PLANE, READY | {"Synced": "False"}), [HOOK], "failed"),
    "plane starting": (with_status(PLANE, READY | {"Ready": "False"}, postCreateHooks=APPLIED), [HOOK], "progressing"),
    "plane with its hook to come": (with_status(PLANE, READY), [HOOK], "progressing"),
    "plane with no such hook": (with_status(PLANE, READY), [], "failed"),
    "anchor without status": (ANCHOR, [], "progressing"),
    "anchor ok": (with_status(ANCHOR, status="Ok"), [LABELLED], "healthy"),
    "anchor ok, label missing": (with_status(ANCHOR, status="Ok"), [b.namespace("team")], "progressing"),
    "anchor ok, bad hierarchy": (
        with_status(ANCHOR, status="Ok"),
        [LABELLED, with_status(b.hierarchy("team"), {"BadConfiguration": "True"})],
        "failed",
    ),
    "anchor in conflict": (with_status(ANCHOR, status="Conflict"), [], "failed"),
    "anchor forbidden": (with_status(ANCHOR, status="Forbidden"), [], "failed"),
    "hierarchy quiet": (b.hierarchy("team"), [], "healthy"),
    "hierarchy halted": (with_status(b.hierarchy("team"), {"ActivitiesHalted": "True"}), [], "failed"),
    "config bad": (with_status(b.hnc_configuration(), {"BadConfiguration": "True"}), [], "failed"),
    "config telling of others": (with_status(b.hnc_configuration(), {"NamespaceCondition": "True"}), [], "healthy"),
    "release without status": (b.release(), [], "progressing"),
    "release in error": (with_status(b.release(), status="Error installing"), [], "failed"),
    "release with no promise": (INSTALLED, [], "progressing"),
    "release behind": (
        INSTALLED,
        [with_status(b.promise(version="v0", labels=RELEASED), status="Available")],
        "progressing",
    ),
    "release installed": (INSTALLED, [with_status(PROMISE, {"Available": "True"})], "healthy"),
    "release of a failing promise": (INSTALLED, [with_status(PROMISE, {"Reconciled": "False"})], "failed"),
    "promise of an old operator": (with_status(PROMISE, status="Available"), [], "healthy"),
    "promise running pipelines": (with_status(PROMISE, {"ConfigureWorkflowCompleted": "False"}), [], "progressing"),
    "splunk with a blank phase": (with_status(SPLUNK, phase=""), [], "progressing"),
    "splunk in error": (with_status(SPLUNK, phase="Error", message="why"), [], "failed"),
    "splunk ready": (with_status(SPLUNK, phase="Ready", readyReplicas=2), [], "healthy"),
    "splunk scaling": (with_status(SPLUNK, phase="Ready", readyReplicas=1), [], "progressing"),
    "splunk ready with a message": (
        with_status(SPLUNK, phase="Ready", readyReplicas=2, message="why"),
        [],
        "progressing",
    ),
    "splunk installing apps": (
        with_status(SPLUNK, phase="Ready", readyReplicas=2, appContext={"isDeploymentInProgress": True}),
        [],
        "progressing",
    ),
}


@pytest.mark.parametrize(("live", "others", "state"), HEALTH.values(), ids=HEALTH)
def test_health(live, others, state):
    health = kind_of(live).health(live, Cluster(*others))
    assert health.state == state
    assert bool(health.message) == (state != "healthy")


def test_unknown_hnc_flags_only_warn():
    assert Cluster(LABELLED).rehearse(ANCHOR) == ([("warning", "spec.labels[0].key")], [])
    assert Cluster(LABELLED, managed_labels=()).rehearse(ANCHOR) == ([("error", "spec.labels[0].key")], [])
    assert Cluster(managed_labels=("env",)).rehearse(ANCHOR) == ([], ["Namespace/team"])


def test_what_only_hnc_may_write_is_not_rehearsed_but_a_clash_is_found():
    objects = [b.namespace("root"), b.namespace("team"), b.role("reader", "root")]
    body = b.hierarchy("team", parent="root")
    assert Cluster(*objects).rehearse(body) == ([], [])
    assert Cluster(*objects, b.role("reader", "team")).rehearse(body) == ([("error", "metadata.name")], [])


def test_a_failed_fetch_only_warns_but_an_impossible_version_fails():
    assert Cluster().rehearse(b.release()) == ([("warning", "spec.sourceRef.url")], [])
    assert ("error", "spec.version") in Cluster().rehearse(b.release(version="v1+beta"))[0]


def test_an_installed_release_is_not_fetched():
    assert Cluster(PROMISE).rehearse(b.release()) == ([], [])


def test_an_applied_hook_is_not_rehearsed_again():
    cluster = Cluster(HOOK, b.namespace("edge-system"), b.config_map("a", "edge-system"))
    assert cluster.rehearse(PLANE) == ([], ["ConfigMap/edge-system/a"])
    assert cluster.rehearse(with_status(PLANE, postCreateHooks=APPLIED)) == ([], [])


def test_a_template_that_the_operator_cannot_parse_warns():
    assert Cluster().rehearse(b.hook("setup", b.config_map("a", key="{{or .A `x`}}"))) == ([], [])
    quoted = b.hook("setup", b.config_map("a", key='{{or .A "x"}}'))
    assert Cluster().rehearse(quoted) == ([("warning", "spec.templates[0].data.key")], [])


def test_the_operators_own_stateful_set_is_left_alone():
    cluster = Cluster(b.manifest("apps/v1", "StatefulSet", "splunk-logs-standalone", "default"))
    assert [child.partition("/")[0] for child in cluster.rehearse(SPLUNK)[1]] == ["Service", "Service"]


def test_what_a_deletion_takes():
    marked = b.role("edge", kind="ClusterRole", annotations={"meta.helm.sh/release-namespace": "edge-system"})
    labels = {"labels": {"app.kubernetes.io/instance": "splunk-logs-standalone"}}
    claim = b.manifest("v1", "PersistentVolumeClaim", "etc", "default", labels)
    cluster = Cluster(marked, b.role("other", kind="ClusterRole"), LABELLED, PROMISE, b.promise("other"), claim)

    def taken(body):
        return [str(ref) for ref in kind_of(body).takes(body, cluster)]

    assert taken(PLANE) == ["Namespace/edge-system", "ClusterRole/edge"]
    assert taken(ANCHOR) == ["Namespace/team"]
    assert taken(b.anchor("team", "elsewhere")) == []
    assert taken(b.release()) == ["Promise/redis", "CustomResourceDefinition/redises.example.com"]
    assert taken(b.promise(api=b.api())) == ["CustomResourceDefinition/redises.example.com"]
    assert taken(SPLUNK) == []
    assert taken(b.standalone(metadata={"finalizers": ["enterprise.splunk.com/delete-pvc"]})) == [str(Ref.of(claim))]


@pytest.mark.parametrize(
    ("parent", "made"),
    [
        (ANCHOR, b.hierarchy("team")),
        (ANCHOR, b.role("reader", "team", labels={"hnc.x-k8s.io/inherited-from": "root"})),
        (PLANE, b.config_map("a", "edge-system", {"managedFields": [{"manager": "kubeflex"}]})),
        (INSTALLED, PROMISE),
        (SPLUNK, b.config_map("a", "default", {"labels": {"app.kubernetes.io/managed-by": "splunk-operator"}})),
    ],
)
def test_what_the_operator_made_is_told_from_someones_own(parent, made):
    request = b.manifest("example.com/v1", "Redis", "mine", "team", {"labels": {"kratix.io/promise-name": "redis"}})
    assert kind_of(parent).operator_made(made)
    assert not kind_of(parent).operator_made(request)
