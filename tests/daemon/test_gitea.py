"""Pushes, pull requests and statuses on a real Gitea."""

import httpx
import pytest

from tests.daemon.support import BROKEN, NEVER, live_value, release_from, settings, until
from tests.support.fake_forges import FakeServer


class Hosted:
    def __init__(self, gitea, repo):
        self.gitea, self.repo, self.name = gitea, repo, gitea.new_repository()
        self.arguments = (gitea.clone_url(self.name), "--forge", "gitea")
        self.env = {"GITOPS_TOKEN": gitea.token}
        repo.git("remote", "add", "origin", gitea.push_url(self.name))

    def api(self, method, path, body=None):
        return self.gitea.api(method, f"/repos/{self.name}{path}", body)

    def push(self, files, to="refs/heads/main"):
        sha = self.repo.commit(files)
        self.repo.git("push", "origin", f"HEAD:{to}")
        until(lambda: not self.api("GET", "")["empty"], "the push")
        return sha

    def open_pull(self, files):
        sha = self.push(files, "refs/heads/topic")
        until(lambda: len(self.api("GET", "/branches")) == 2, "the branch")
        return sha, self.api("POST", "/pulls", {"title": "Change", "head": "topic", "base": "main"})["number"]

    def result(self, sha, context="gitops/default"):
        def settled():
            status = self.gitea.statuses(self.name, sha).get(context)
            return status and status["status"] != "pending" and status

        return until(settled, f"{context} on {sha[:7]}")

    def comments(self, number):
        return [comment["body"] for comment in self.api("GET", f"/issues/{number}/comments")]


@pytest.fixture
def hosted(gitea, repo):
    return Hosted(gitea, repo)


def test_a_good_commit_a_broken_one_and_its_repair(start, hosted):
    start(*hosted.arguments, "--interval", "300ms", env=hosted.env)
    assert hosted.result(hosted.push(settings(1)))["status"] == "success"
    broken = hosted.push(BROKEN)
    for context in ("gitops/default", "gitops/default/ConfigMap/default/settings"):
        status = hosted.result(broken, context)
        assert status["status"] == "failure" and "not a key" in status["description"]
    assert hosted.result(hosted.push(settings(2)))["status"] == "success"


def test_its_webhook_wakes_the_poller_and_the_status_links_to_the_run(start, hosted):
    hosted.push(settings(1))
    env = hosted.env | {"GITOPS_WEBHOOK_SECRET": "s3", "GITOPS_WEB_TOKEN": "web-token"}
    daemon = start(*hosted.arguments, "--interval", NEVER, "--listen", "127.0.0.1:0", env=env)
    daemon.logged("run")
    config = {"url": f"{daemon.url}/webhook", "content_type": "json", "secret": "s3"}
    hosted.api("POST", "/hooks", {"type": "gitea", "active": True, "events": ["push"], "config": config})
    link = hosted.result(hosted.push(BROKEN))["target_url"]
    assert "not a key" in httpx.get(link).raise_for_status().text
    assert httpx.get(daemon.url).status_code == 401


def test_previews(start, gitops, hosted):
    hosted.push(settings("first"))
    sha, number = hosted.open_pull(settings("second"))
    daemon = start(*hosted.arguments, "--interval", "300ms", "--previews", env=hosted.env)
    until(lambda: any("1 to update" in comment for comment in hosted.comments(number)), "the plan")
    assert hosted.result(sha, "gitops/default/plan")["status"] == "success"
    broken = hosted.push(BROKEN, "refs/heads/topic")
    assert hosted.result(broken, "gitops/default/plan")["status"] == "failure"
    until(lambda: ["not a key" in comment for comment in hosted.comments(number)] == [True], "the one comment's edit")
    forked = hosted.push(settings("third"), "refs/for/main/from-outside")
    daemon.logged("preview_skipped")
    daemon.idles()
    assert len(daemon.entries("preview", sha=broken)) == 1
    assert hosted.gitea.statuses(hosted.name, forked) == {}
    assert live_value(gitops) == "first"


def test_a_fork_sees_no_live_value_and_fetches_nothing(start, gitops, hosted):
    hosted.push(settings("first"))
    gitops.sync(*hosted.arguments, code=0, env=hosted.env)
    gitops("suspend")  # so that the drift stays
    gitops.live("patch", "configmap", "settings", "-p", {"data": {"value": "only-live"}})
    with FakeServer() as catalog:
        hosted.push(settings("second") | release_from(catalog.url), "refs/for/main/from-outside")
        start("--interval", "300ms", "--previews", "--allow-forks", "--allow-host", "127.0.0.1", env=hosted.env)
        (comment,) = until(lambda: hosted.comments(1), "the plan")
    assert "first" in comment and "second" in comment and "only-live" not in comment
    assert catalog.requests == []


def test_one_preview_from_ci(gitops, hosted):
    hosted.push(settings("first"))
    gitops.sync(*hosted.arguments, code=0, env=hosted.env)
    sha, number = hosted.open_pull(settings("second"))
    for _ in range(2):
        report = gitops.sync("--dry-run", "--pr", number, code=0, env=hosted.env)
    assert report.summary() == {"ConfigMap/settings": ("update", "synced")}
    assert [status["delivery"] for status in report["commit_statuses"]] == ["sent"]
    assert hosted.result(sha, "gitops/default/plan")["status"] == "success"
    (comment,) = hosted.comments(number)
    assert "second" in comment and live_value(gitops) == "first"
    hosted.push(settings("third"), "refs/for/main/from-outside")
    refused = gitops("sync", "--dry-run", "--pr", number + 1, env=hosted.env)
    assert refused.code == 2 and "--allow-forks" in refused.err
