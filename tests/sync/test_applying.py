"""Creating, updating, merging and healing on the embedded target."""

import pytest

from tests.support.samples import anchor, config_map, crd, deployment, make, namespace, secret, widget


def test_an_object_is_created_updated_and_then_left_alone(repo, gitops):
    first = repo.commit({"a.yaml": config_map("a")})
    assert gitops.sync(repo, code=0).summary() == {"ConfigMap/a": ("create", "synced")}
    created = gitops.get("cm", "a")
    assert created["status"] == {
        "observedGeneration": 1,
        "sync": {"result": "synced", "revision": first, "problems": []},
    }

    second = repo.commit({"a.yaml": config_map("a", "2")})
    changes = gitops.sync(code=0).object("ConfigMap", "a")["changes"]
    assert changes == [{"path": "data.key", "before": "1", "after": "2", "child": None}]
    updated = gitops.get("cm", "a")
    assert (updated["metadata"]["uid"], updated["metadata"]["generation"]) == (created["metadata"]["uid"], 2)
    assert updated["status"]["observedGeneration"] == 2

    repo.commit({"README.md": "unrelated"})
    assert gitops.sync(code=0).summary() == {"ConfigMap/a": ("none", "synced")}
    assert gitops.get("cm", "a") == updated
    assert updated["status"]["sync"]["revision"] == second


def test_a_label_raises_the_resource_version_but_not_the_generation(repo, gitops):
    repo.commit({"a.yaml": config_map("a")})
    gitops.sync(repo)
    before = gitops.get("cm", "a")["metadata"]
    repo.commit({"a.yaml": config_map("a", labels={"team": "x"})})
    assert gitops.sync().object("ConfigMap", "a")["changes"][0]["path"] == "metadata.labels.team"
    after = gitops.get("cm", "a")["metadata"]
    assert after["generation"] == 1
    assert int(after["resourceVersion"]) > int(before["resourceVersion"])


def test_moving_an_object_to_another_file_writes_nothing(repo, gitops):
    repo.commit({"a.yaml": config_map("a")})
    gitops.sync(repo)
    repo.commit({"a.yaml": None, "b.yaml": [config_map("b"), config_map("a")]})
    moved = gitops.sync(code=0).object("ConfigMap", "a")
    assert (moved["action"], moved["source"]) == ("none", {"file": "b.yaml", "line": 9})


def test_fields_of_others_survive_and_fields_that_leave_git_go(repo, gitops):
    repo.commit({"d.yaml": deployment("web", minReadySeconds=5)})
    gitops.sync(repo)
    sidecar = {"template": {"spec": {"containers": [{"name": "proxy", "image": "proxy:1"}]}}}
    gitops.live("patch", "deploy", "web", "-p", {"spec": {"replicas": 7, **sidecar}})
    assert gitops.sync().summary() == {"Deployment/web": ("none", "synced")}

    repo.commit({"d.yaml": deployment("web", "web:2")})
    assert not gitops.sync(code=0).object("Deployment", "web")["drifted"]
    spec = gitops.get("deploy", "web")["spec"]
    assert (spec["replicas"], "minReadySeconds" in spec) == (7, False)
    assert [container["image"] for container in spec["template"]["spec"]["containers"]] == ["web:2", "proxy:1"]


@pytest.mark.parametrize(
    ("meddling", "action"),
    [(("patch", "cm", "a", "-p", {"data": {"key": "x"}}), "update"), (("delete", "cm", "a"), "create")],
)
def test_drift_is_reported_and_healed(repo, gitops, meddling, action):
    repo.commit({"a.yaml": config_map("a")})
    gitops.sync(repo)
    gitops.live(*meddling)
    for flags in (["--dry-run"], []):
        item = gitops.sync(*flags, code=0).object("ConfigMap", "a")
        assert (item["action"], item["drifted"]) == (action, True)
    assert gitops.get("cm", "a")["data"] == {"key": "1"}
    assert gitops.events("cm", "a")[-1]["reason"] == "DriftHealed"


def test_an_ignored_field_is_set_once_and_then_left(repo, gitops):
    ignoring = {"gitops.sync/ignore-fields": "spec.replicas"}
    repo.commit({"d.yaml": deployment("web", replicas=2, annotations=ignoring)})
    gitops.sync(repo)
    assert gitops.get("deploy", "web")["spec"]["replicas"] == 2
    gitops.live("patch", "deploy", "web", "-p", {"spec": {"replicas": 9}})
    repo.commit({"d.yaml": deployment("web", "web:2", replicas=2, annotations=ignoring)})
    assert not gitops.sync(code=0).object("Deployment", "web")["drifted"]
    assert gitops.get("deploy", "web")["spec"]["replicas"] == 9


def test_a_refused_spec_leaves_the_last_good_one_healing(repo, gitops):
    repo.commit({"d.yaml": deployment("web", replicas=2), "a.yaml": config_map("a")})
    gitops.sync(repo)
    repo.commit({"d.yaml": deployment("web", replicas=-1), "a.yaml": config_map("a", "2")})
    report = gitops.sync(code=1)
    assert report.summary() == {"ConfigMap/a": ("update", "synced"), "Deployment/web": ("update", "failed")}
    (problem,) = report.errors()
    assert (problem["field"], problem["file"]) == ("spec.replicas", "d.yaml")
    assert report["excerpts"][f"d.yaml:{problem['line']}"] == "  replicas: -1"

    gitops.live("delete", "deploy", "web")
    assert gitops.sync(code=1).object("Deployment", "web")["drifted"]
    healed = gitops.get("deploy", "web")
    assert (healed["spec"]["replicas"], healed["status"]["sync"]["problems"]) == (2, [problem])
    (event,) = [event for event in gitops.events("deploy", "web") if event["type"] == "Warning"]
    assert (event["message"], event["count"]) == (problem["message"], 2)


def test_an_unmarked_object_is_adopted_and_one_of_another_environment_is_refused(repo, gitops):
    repo.commit({"a.yaml": [config_map("a"), config_map("b"), config_map("c")]})
    gitops.sync(repo, "--env", "other")
    theirs = gitops.get("cm", "b", "--env", "other")
    gitops.live("apply", "-f", "-", stdin=config_map("a", "old"))
    gitops.live("apply", "-f", "-", stdin=theirs)
    gitops.live("apply", "-f", "-", stdin=config_map("c", annotations=theirs["metadata"]["annotations"]))
    report = gitops.sync(repo, code=1)
    assert [(item["adopted"], item["result"]) for item in report["objects"]] == [
        (True, "synced"),
        (False, "failed"),
        (True, "synced"),  # a copied mark owns nothing
    ]
    assert [problem["reason"] for problem in report.errors()] == ["OwnedByAnother"]


def test_an_immutable_change_is_refused_unless_forced(repo, gitops):
    repo.commit({"a.yaml": config_map("a", immutable=True)})
    gitops.sync(repo)
    uid = gitops.get("cm", "a")["metadata"]["uid"]
    repo.commit({"a.yaml": config_map("a", "2", immutable=True)})
    assert [problem["reason"] for problem in gitops.sync(code=1).errors()] == ["Immutable"]
    force = {"gitops.sync/force": "true"}
    repo.commit({"a.yaml": config_map("a", "2", immutable=True, annotations=force, labels={"bad": "a b"})})
    gitops.sync(code=1)
    assert gitops.get("cm", "a")["metadata"]["uid"] == uid
    repo.commit({"a.yaml": config_map("a", "2", immutable=True, annotations=force)})
    gitops.sync(code=0)
    assert gitops.get("cm", "a")["metadata"]["uid"] != uid


def test_an_object_defined_twice_names_both_places(repo, gitops):
    repo.commit({"a.yaml": config_map("a"), "b.yaml": config_map("a", "2", namespace=None)})
    (problem,) = gitops.sync(repo, code=1).errors()
    assert "at a.yaml:1 and at b.yaml:1" in problem["message"]
    assert gitops.get("cm", "a") is None


def test_a_missing_namespace_says_how_to_declare_it(repo, gitops):
    repo.commit({"a.yaml": config_map("a", namespace="infra")})
    (problem,) = gitops.sync(repo, code=1).errors()
    assert "external: [Namespace/infra]" in problem["message"]
    repo.commit({".gitops.yaml": "external: [Namespace/infra]"})
    gitops.sync(code=0)


def test_any_kind_is_stored_with_one_warning_a_kind(repo, gitops):
    repo.commit({"w.yaml": [widget("a"), widget("b"), make("example.com/v1", "ClusterThing", "c")]})
    for _ in range(2):
        report = gitops.sync(repo, code=0)
        assert (report["unchecked"], [problem["reason"] for problem in report["problems"]]) == (3, ["NoSchema"] * 2)
    assert [item["metadata"]["name"] for item in gitops.get("widgets")["items"]] == ["a", "b"]
    assert report.object("ClusterThing", "c")["namespace"] is None
    repo.commit({".gitops.yaml": "unknownKinds: fail"})
    assert gitops.sync(code=1)["counts"]["failed"] == 3


def test_a_changed_crd_checks_its_resources_again(repo, gitops):
    repo.commit({"w.yaml": widget("a"), "crd.yaml": crd()})
    assert gitops.sync(repo, code=0)["unchecked"] == 0
    repo.commit({"crd.yaml": crd(size_type="string")})
    assert [problem["field"] for problem in gitops.sync(code=1).errors()] == ["spec.size"]


def test_deleting_an_owner_takes_its_dependents_unless_another_owner_is_left(repo, gitops):
    repo.commit({"a.yaml": [config_map("a"), config_map("b")]})
    gitops.sync(repo)
    owners = [
        {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": gitops.get("cm", name)["metadata"]["uid"]}
        for name in "ab"
    ]
    dependent = config_map("dependent")
    dependent["metadata"]["ownerReferences"] = owners
    gitops.live("apply", "-f", "-", stdin=dependent)
    gitops.live("delete", "cm", "a")
    assert gitops.get("cm", "dependent")
    gitops.live("delete", "cm", "b")
    assert gitops.get("cm", "dependent") is None


def test_secret_values_are_in_no_output(repo, gitops):
    repo.commit({"s.yaml": secret("s", "first-marked-value")})
    outputs = [gitops("sync", repo, "-v")]
    repo.commit({"s.yaml": secret("s", "second-marked-value")})
    assert gitops.sync("--dry-run").object("Secret", "s")["changes"] == [
        {"path": "data.password", "before": "***", "after": "***", "child": None}
    ]
    outputs.append(gitops("sync", "-v"))
    assert gitops.sync().summary() == {"Secret/s": ("none", "synced")}
    repo.commit({"s.yaml": make("v1", "Secret", "s", "default", stringdata={"password": "third-marked-value"})})
    outputs += [gitops("sync", "-v"), gitops("status", "-o", "json"), gitops("describe", "secret", "s")]
    outputs += [gitops("get", "secret", "s", "-o", "yaml"), gitops("events"), gitops("history", "secret", "s")]
    text = "".join(done.out + done.err for done in outputs)
    assert "marked-value" not in text and "c2Vjb25k" not in text
    assert gitops.get("secret", "s", "--show-secrets")["data"] == {"password": "c2Vjb25kLW1hcmtlZC12YWx1ZQ=="}


def test_a_confined_environment_refuses_what_is_outside(repo, gitops):
    repo.commit({"a.yaml": [namespace("team"), config_map("in", namespace="team"), config_map("out"), crd()]})
    report = gitops.sync(repo, "--only-namespace", "team", code=1)
    assert [item["result"] for item in report["objects"]] == ["synced", "synced", "failed", "failed"]


def test_the_last_good_spec_heals_even_if_it_would_not_be_admitted_today(repo, gitops):
    repo.commit({".gitops.yaml": "hnc: {managedLabels: [team]}", "a.yaml": anchor("a", "default", {"team": "a"})})
    gitops.sync(repo, code=0)
    repo.commit({".gitops.yaml": None})
    gitops.live("delete", "ns", "a")
    assert gitops.sync(code=1).object("SubnamespaceAnchor", "a")["drifted"]
    assert gitops.get("ns", "a")["metadata"]["labels"]["team"] == "a"

    gitops.live("delete", "ns", "a")
    gitops.live("apply", "-f", "-", stdin=namespace("a"))
    gitops.sync(code=1)
    assert "labels" not in gitops.get("ns", "a")["metadata"]  # this one is someone else's


def test_flux_and_argo_objects_are_ordinary_and_the_report_says_what_was_not_checked(repo, gitops):
    spec = {"path": "./apps/${CLUSTER}"}
    repo.commit({"a.yaml": make("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps", "default", spec=spec)})
    assert "the paths they point at were not checked" in gitops.sync(repo, code=0)["problems"][-1]["message"]
    assert gitops.get("kustomization", "apps")["spec"] == spec


def test_a_refused_change_is_shown_as_it_was_written(repo, gitops):
    repo.commit({"a.yaml": config_map("a")})
    gitops.sync(repo)
    repo.commit({"a.yaml": config_map("a", 2)})
    assert gitops.sync(code=1).object("ConfigMap", "a")["changes"][0]["after"] == 2
