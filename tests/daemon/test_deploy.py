"""deploy/kubernetes on a real API server. It has no nodes, so the Pod's command is run here instead."""

import json
import shutil
from pathlib import Path

import httpx
import yaml

from tests.daemon.support import until
from tests.support.clusters import config_map, edit, kubeconfig_for, manifest, read

DEPLOY = Path(__file__).parents[2] / "deploy" / "kubernetes"


def test_the_manifests_apply_and_their_rights_are_enough(start, gitops, cluster, repo, tmp_path, programs_on_path):
    def sync():
        return gitops.sync(copy, "--env", "itself", "--kubeconfig", cluster.kubeconfig, "--timeout", "0", code=0)

    copy = shutil.copytree(DEPLOY, tmp_path / "deploy")
    assert sync().summary()["Deployment/gitops"] == ("create", "progressing")
    assert {action for action, _ in sync().summary().values()} == {"none"}

    pod = read(cluster, manifest("apps/v1", "Deployment", "gitops", "gitops-system"))["spec"]["template"]["spec"]
    restricted = json.dumps(manifest("v1", "Pod", "trial", "gitops-system", spec=pod))
    cluster.kubectl("create", "--dry-run=server", "--filename=-", stdin=restricted)
    as_itself = ("--as", "system:serviceaccount:gitops-system:gitops", "--namespace", "apps")
    assert cluster.kubectl("auth", "can-i", "get", "secrets", *as_itself, check=False).stdout == "no\n"

    mounted = read(cluster, config_map("gitops-system", pod["volumes"][0]["configMap"]["name"]))
    config = yaml.safe_load(mounted["data"]["config.yaml"])
    config["environments"]["apps"]["repo"] = str(repo)
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    user = {"token": cluster.kubectl("create", "token", "gitops", "--namespace", "gitops-system").stdout.strip()}
    trust = {"certificate-authority": str(cluster.ca_file)}
    env = {
        "KUBECONFIG": kubeconfig_for(tmp_path / "kubeconfig", cluster.url, user, **trust),
        "GITOPS_STATE": str(gitops.state),
        "GITOPS_WEB_TOKEN": "web-token",
    }
    wanted = config_map("apps")
    repo.commit({"settings.yaml": wanted})
    daemon = start("--config", tmp_path / "config.yaml", "--listen", "127.0.0.1:0", env=env)
    daemon.logged("run", outcome="succeeded")
    edit(cluster, wanted, {"data": {"a": "drifted"}})
    until(lambda: read(cluster, wanted)["data"] == wanted["data"], "healing")
    (container,) = pod["containers"]
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert httpx.get(daemon.url + container[probe]["httpGet"]["path"]).status_code == 200
