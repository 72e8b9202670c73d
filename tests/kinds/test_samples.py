"""The example, the demo, and upstream's own samples."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.kinds.builders import hook, namespace, promise
from tests.support.shared import ROOT, shared

SAMPLES = shared("upstream/samples")
MARKETPLACE = "https://raw.githubusercontent.com/syntasso/kratix-marketplace/"
HOSTER = "http://kratix-promise-release-test-hoster.kratix-platform-system:8080/"
NAMESPACES = ("parent", "subns-parent", "system", "splunk-operator", "kratix-platform-system")


def surroundings():
    """What the samples take for granted."""
    hello = yaml.safe_load((SAMPLES / "kubeflex/postcreatehook-hello.yaml").read_bytes())
    crds = yaml.safe_load((SAMPLES / "kubeflex/postcreatehook-openshift-crds.yaml").read_bytes())
    nginx = "769327a138cf81010574305bc1ed0709fe765323/nginx-ingress/promise.yaml"
    return {
        ".gitops.yaml": {"mirrors": {MARKETPLACE: "catalog/", HOSTER: "catalog/"}, "hnc": {"managedLabels": ["env"]}},
        "namespaces.yaml": [namespace(name) for name in NAMESPACES],
        "catalog/main/redis/promise.yaml": (SAMPLES / "kratix/promise-redis.yaml").read_bytes(),
        f"catalog/{nginx}": (SAMPLES / "kratix/promise-nginx-ingress.yaml").read_bytes(),
        "catalog/promise": (SAMPLES / "kratix/promise-api-only.yaml").read_bytes(),
        "catalog/secure/promise": promise("secure", "v1.0.0"),
        "postcreatehook-hello.yaml": hello,
        "hooks.yaml": [hook("setup-monitoring", *crds["spec"]["templates"]), hook("configure-networking")],
    }


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*/*.yaml")), ids=lambda sample: sample.stem)
def test_an_upstream_sample_raises_no_false_alarm(platform, sample):
    platform.repo.write(surroundings() | {sample.name: sample.read_bytes()})
    report = platform.json("sync", platform.repo, "--dry-run")
    assert {item["result"] for item in report["objects"] if item["source"]["file"] == sample.name} == {"synced"}


def test_the_kinds_work_beside_upstreams_crds(platform):
    shutil.copytree(ROOT / "examples/repo", platform.repo.path, dirs_exist_ok=True)
    platform.sync({f"crds/{file.name}": file.read_bytes() for file in shared("upstream/crds").glob("*.yaml")})
    assert platform.get("standalone", "logs", "observability")["status"]["phase"] == "Ready"


def test_the_example_syncs_without_a_warning(platform):
    shutil.copytree(ROOT / "examples/repo", platform.repo.path, dirs_exist_ok=True)
    report = platform.sync({})
    assert report["problems"] + [problem for item in report["objects"] for problem in item["problems"]] == []
    assert platform.names("resourcequotas", "payments-staging") == ["pods"]
    assert platform.get("cm", "metrics-agent", "edge-system")["data"] == {"cluster": "edge", "scrapeInterval": "15s"}


def test_the_demo_fails_with_the_cause_and_recovers(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [ROOT / "scripts/demo.sh"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "control-planes/edge.yaml:9" in done.stdout
    assert 'did you mean "monitoring"' in done.stdout
    assert list(tmp_path.iterdir()) == []
