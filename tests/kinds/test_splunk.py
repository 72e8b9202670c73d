import pytest

from gitops.kinds.splunk.rules import schema_problems, spec_problems
from gitops.kinds.splunk.spec import StandaloneSpec
from tests.kinds.builders import config_map, manifest, standalone, volume

BASE = "splunk-logs-standalone"


def source(name="a", **fields):
    return {"name": name, "location": f"{name}/", "scope": "local", "volumeName": "apps", **fields}


def apps(*sources, volumes=None, **defaults):
    return {"appRepo": {"appSources": list(sources), "volumes": volumes or [volume()], "defaults": defaults}}


def store(*indexes, **defaults):
    return {"smartstore": {"indexes": list(indexes), "volumes": [volume()], "defaults": defaults}}


@pytest.mark.parametrize(
    ("spec", "fields"),
    [
        (apps(source(volumeName="", scope=""), volumeName="apps", scope="local"), []),
        (apps(source(scope="premiumApps", premiumAppsProps={"type": "enterpriseSecurity"})), []),
        ({"appRepo": {"defaults": {"volumeName": "unused"}}}, []),
        (
            apps(source(volumeName="x"), source("b", volumeName="")),
            ["appSources[0].volumeName", "appSources[1].volumeName"],
        ),
        (apps(source(scope="cluster"), source("b", scope="")), ["appSources[0].scope", "appSources[1].scope"]),
        (apps(source(scope="premiumApps")), ["appSources[0].premiumAppsProps.type"]),
        (apps(source(), source()), ["appSources[1].name", "appSources[1].location"]),
        (apps(source(), scope="cluster", volumeName="x"), ["defaults.scope", "defaults.volumeName"]),
        (apps(source(), volumes=[volume(), volume(provider="gcp")]), ["volumes[1].name", "volumes[1].provider"]),
        (apps(source(), volumes=[volume(provider="aws")]), ["volumes[0].region"]),
        (store({"name": "a"}, volumeName="apps"), []),
        (
            store({"name": "a"}, {"name": "a", "volumeName": "x"}),
            ["indexes[1].name", "indexes[0].volumeName", "indexes[1].volumeName"],
        ),
        (store(volumeName="x"), ["defaults.volumeName"]),
        ({"smartstore": {"indexes": [{"name": "a"}]}}, ["volumes"]),
        ({"replicas": -1, "startupProbe": {"periodSeconds": -1}}, ["replicas", "periodSeconds"]),
        ({"etcVolumeStorageConfig": {"ephemeralStorage": True, "storageCapacity": "1Gi"}}, ["storageCapacity"]),
    ],
)
def test_rules(spec, fields):
    model = StandaloneSpec.model_validate(spec)
    assert [problem.field.split(".", 2)[-1] for problem in (*schema_problems(model), *spec_problems(model))] == fields


def test_the_workload_follows_the_spec_and_goes_with_it(platform):
    platform.sync({"splunk.yaml": standalone(replicas=0, defaults="splunk: {}"), "other.yaml": config_map("other")})
    workload = platform.get("statefulset", BASE, "default")
    assert workload["metadata"]["ownerReferences"][0]["kind"] == "Standalone"
    claims = workload["spec"]["volumeClaimTemplates"]
    sizes = {claim["metadata"]["name"]: claim["spec"]["resources"]["requests"]["storage"] for claim in claims}
    assert (workload["spec"]["replicas"], sizes) == (1, {"pvc-etc": "10Gi", "pvc-var": "100Gi"})
    assert platform.get("service", f"{BASE}-headless", "default")["spec"]["clusterIP"] == "None"
    assert platform.names("cm", "default") == ["other", f"{BASE}-defaults"]

    platform.sync({"splunk.yaml": standalone(replicas=3, serviceTemplate={"spec": {"type": "LoadBalancer"}})})
    status = platform.get("standalone", "logs", "default")["status"]
    assert (status["phase"], status["readyReplicas"], "message" in status) == ("Ready", 3, False)
    service = platform.get("service", f"{BASE}-service", "default")["spec"]
    assert (service["type"], [port["port"] for port in service["ports"]]) == ("LoadBalancer", [8000, 8088, 8089, 9997])
    assert platform.names("cm", "default") == ["other"]

    platform.sync({"splunk.yaml": None})
    assert (platform.names("statefulsets", "default"), platform.names("services", "default")) == ([], [])


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"tolerations": [{"operator": "Exists"}, {"operater": "Exists", "key": "a"}]}, "spec.tolerations[1].operater"),
        ({"extraEnv": [{"name": "A", "value": 1}]}, "spec.extraEnv[0].value"),
        ({"serviceTemplate": {"spec": {"type": "Public"}}}, "spec.serviceTemplate.spec.type"),
        ({"varVolumeStorageConfig": {"storageCapacity": "lots"}}, "spec.varVolumeStorageConfig.storageCapacity"),
        ({"varVolumeStorageConfig": {"storageCapacity": "1Ti"}}, "spec.varVolumeStorageConfig"),
    ],
)
def test_a_childs_refusal_points_at_the_field_that_caused_it(platform, spec, field):
    platform.sync({"splunk.yaml": standalone()})
    platform.sync({"splunk.yaml": standalone(replicas=2, **spec)}, fails=True)
    assert platform.problems("Standalone", "logs")[0]["field"] == field
    assert platform.get("standalone", "logs", "default")["status"]["phase"] == "Error"
    assert platform.get("statefulset", BASE, "default")["spec"]["replicas"] == 1


def test_a_manifest_that_rivals_a_child_is_not_checked_as_a_blend_of_the_two(platform):
    platform.sync({"splunk.yaml": manifest("enterprise.splunk.com/v4", "Standalone", "logs", "default")})
    rival = manifest("v1", "Service", "splunk-logs-standalone-service", "default", spec={"ports": [{"port": 80}]})
    platform.sync({"service.yaml": rival}, fails=True)
    assert [problem["reason"] for problem in platform.problems("Service", rival["metadata"]["name"])] == ["Duplicate"]


def test_a_name_too_long_for_its_children_is_one_problem(platform):
    name = "s" * 37
    platform.sync({"splunk.yaml": manifest("enterprise.splunk.com/v4", "Standalone", name, "default")}, fails=True)
    (problem,) = platform.problems("Standalone", name)
    assert problem["field"] == "metadata.name" and "no more than 63 characters" in problem["message"]
