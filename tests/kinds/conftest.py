import json

import pytest


class Platform:
    """A repository and its live state. Every sync is predicted by a dry run, and followed by one that does nothing."""

    def __init__(self, gitops, repo):
        self.gitops, self.repo = gitops, repo
        self.flags = []
        self.report = None

    def json(self, *arguments, code=0):
        done = self.gitops(*arguments, "-o", "json")
        assert done.code == code, done.out + done.err
        return done.json

    def sync(self, files=None, fails=False):
        if files is not None:
            self.repo.commit(files)
        arguments, code = (self.repo, *self.flags), int(fails)
        predicted = self.gitops.sync(*arguments, "--dry-run", code=code)
        self.report = self.gitops.sync(*arguments, code=code)
        assert _verdicts(predicted) == _verdicts(self.report)
        again = self.gitops.sync(*arguments, code=code)
        assert [item for item in again["objects"] if item["result"] == "synced" and item["action"] != "none"] == []
        return self.report

    def result(self, kind, name):
        return self.report.object(kind, name)

    def problems(self, kind, name, severity="error"):
        return [problem for problem in self.result(kind, name)["problems"] if problem["severity"] == severity]

    def line_of(self, problem):
        return (self.repo.path / problem["file"]).read_text().splitlines()[problem["line"] - 1].strip()

    def get(self, kind, name, namespace=None):
        return self.json("get", kind, name, *_within(namespace))

    def names(self, kind, namespace=None):
        return sorted(item["metadata"]["name"] for item in self.json("get", kind, *_within(namespace))["items"])

    def conditions(self, kind, name, namespace=None):
        status = self.get(kind, name, namespace)["status"]
        return {found["type"]: f"{found['status']}/{found['reason']}" for found in status.get("conditions", ())}

    def live(self, *arguments):
        self.gitops.live(*arguments)

    def apply(self, body):
        file = self.repo.path.parent / "by-hand.json"
        file.write_text(json.dumps(body))
        self.live("apply", "-f", file)


def _within(namespace):
    return ("-n", namespace) if namespace else ()


def _verdicts(report):
    return [[item[key] for key in ("kind", "name", "action", "result", "problems")] for item in report["objects"]]


@pytest.fixture
def platform(gitops, repo):
    return Platform(gitops, repo)
