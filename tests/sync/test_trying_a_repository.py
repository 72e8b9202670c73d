"""What a team sees when it points a dry run at a repository that was laid out for another tool."""

from tests.support.samples import config_map, make


def test_directories_that_are_alternatives_are_named_once(repo, gitops):
    objects = [config_map("a"), config_map("b")]
    repo.write({"clusters/production/apps/all.yaml": objects, "clusters/staging/all.yaml": objects})
    [hint] = gitops.sync(repo, "--dry-run", code=1)["problems"]
    assert hint["message"].endswith("--path clusters/production or --path clusters/staging")


def test_a_class_with_no_schema_is_taken_to_be_cluster_scoped(repo, gitops):
    repo.write({"a.yaml": make("gateway.networking.k8s.io/v1", "GatewayClass", "envoy")})
    assert gitops.sync(repo, "--dry-run", code=0).object("GatewayClass", "envoy")["namespace"] is None


def test_a_submodule_that_a_commit_cannot_reach_is_named_as_missing(repo, gitops):
    repo.commit({"a.yaml": config_map("a")})
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor/lib")
    repo.git("commit", "--message", "Pin")
    [problem] = gitops.sync(repo, "--ref", "main", "--dry-run", code=1).errors()
    assert (problem["reason"], problem["file"]) == ("MissingSubmodule", "vendor/lib")
