"""`gitops sync` with a forge."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema_rs

from gitops.report.schema import report_json_schema
from tests.support.fake_forges import HANG

GOOD = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "good"}, "data": {"a": "1"}}
BAD = GOOD | {"metadata": {"name": "bad"}, "data": {"a": 1}}


def sync(repo, fake):
    command = [Path(sys.executable).with_name("gitops"), "sync", "-o", "json", *fake.flags]
    done = subprocess.run(command, cwd=repo.path, env=os.environ | {"GITOPS_TOKEN": fake.token}, capture_output=True)
    report = json.loads(done.stdout)
    jsonschema_rs.validate(report_json_schema(), report)
    return done.returncode, [status["delivery"] for status in report["commit_statuses"]], report["problems"]


def test_a_silent_forge_fails_no_sync_and_the_next_one_catches_up(repo, fake):
    first = repo.commit({"good.yaml": GOOD})
    fake.outage = HANG
    code, deliveries, (problem,) = sync(repo, fake)
    assert (code, deliveries, problem["reason"]) == (0, ["queued"], "ForgeUnavailable")
    fake.outage = None
    skipped, last = repo.commit({"bad.yaml": BAD}), repo.commit()
    assert sync(repo, fake) == (1, ["sent", "sent"], [])
    assert fake.statuses(first)["gitops/default"]["state"] == "success"
    assert f"carried by {last[:7]}, which failed" in fake.statuses(skipped)["gitops/default"]["description"]
    assert "bad.yaml:6" in fake.statuses(last)["gitops/default/ConfigMap/default/bad"]["description"]


def test_a_pull_request_that_cannot_be_planned_still_gives_a_report(repo, gitops, fake):
    fake.open_pull(1, repo.commit({"good.yaml": GOOD}), fork=True)
    for number, code, reason in ((1, 2, "ForkRefused"), (2, 3, "ForgeNotFound")):
        report = gitops.sync(
            repo, *fake.flags, "--dry-run", "--pr", number, code=code, env={"GITOPS_TOKEN": fake.token}
        )
        assert (report["outcome"], [problem["reason"] for problem in report.errors()]) == ("failed", [reason])
