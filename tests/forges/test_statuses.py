from hypothesis import given
from hypothesis import strategies as st

from gitops.forges.statuses import commit_statuses, fit
from gitops.model.problem import error, warning
from gitops.model.report import Revision
from tests.report.samples import SHA, broken, hostile, item, report

CAUSE = "apps/web.yaml:7: spec.replicas: Invalid value: -1: must be greater than or equal to 0"


def test_a_failing_object_has_its_own_status_and_the_summary_comes_last():
    assert commit_statuses(report(item("fine"), broken())) == [
        ("gitops/prod/Deployment/shop/web", "failure", CAUSE, "local"),
        ("gitops/prod", "failure", f"1 failed, 1 synced (embedded): {CAUSE} (Deployment/shop/web)", "local"),
    ]


def test_later_runs_of_a_commit_say_the_same():
    first = report(item("a", "create"), item("gone", "delete"), broken("x"), broken("y"))
    healing = report(broken("y"), broken("x"), item("a", "update", drifted=True), problems=(warning("W", "w"),))
    assert commit_statuses(first) == commit_statuses(healing)


def test_twenty_objects_are_listed_and_the_rest_counted_with_causes_before_the_blocked():
    blocked = item("waits", result="blocked", file="a.yaml", problems=(error("Blocked", "needs web"),))
    *own, summary = commit_statuses(report(blocked, *(broken(f"web-{n}") for n in range(25))))
    assert len(own) == 20
    assert summary.description.startswith(f"25 failed, 1 blocked, 0 synced, 6 more not listed (embedded): {CAUSE}")


def test_green_says_what_it_does_not_cover():
    (summary,) = commit_statuses(report(item("a"), unchecked=1))
    assert summary[1:3] == ("success", "1 synced (embedded); 1 object had no schema")
    assert commit_statuses(report(item("a"), target="kubernetes"))[0].description == "1 synced"


def test_progressing_is_pending_with_its_cause():
    rolling = item("web", "update", "progressing", problems=(warning("Progressing", "1 of 3 ready"),))
    (summary,) = commit_statuses(report(rolling))
    assert summary.state == "pending" and "1 of 3 ready" in summary.description


def test_a_file_that_does_not_load_is_the_first_cause():
    problem = error("Unreadable", "bad indent", file="x.yaml", line=3)
    summary = commit_statuses(report(broken(), problems=(problem,)))[-1]
    assert summary.description == "1 error, 1 failed, 0 synced (embedded): x.yaml:3: bad indent"


def test_uncommitted_edits_and_unknown_commits_get_none():
    assert commit_statuses(report(broken(), revision=Revision(SHA, "main", dirty=True))) == []
    assert commit_statuses(report(sha=None, stopped="unavailable", problems=(error("Down", "down"),))) == []


def test_a_preview_is_one_status_that_counts_actions():
    planned = report(item("a", "create"), item("b", "delete"), item("c"), dry_run=True)
    assert commit_statuses(planned, preview=True) == [
        ("gitops/prod/plan", "success", "1 to create, 1 to delete, 1 unchanged (embedded)", "local")
    ]


def test_long_names_keep_distinct_contexts():
    *own, _ = commit_statuses(report(broken("n" * 252 + "a"), broken("n" * 252 + "b")))
    assert [len(status.context) for status in own] == [255, 255]


def test_the_cause_survives_a_long_path_field_and_value():
    text = f"1 failed (embedded): {'deep/' * 30}web.yaml:7: spec.{'x.' * 60}cpu: Invalid value: must be positive"
    cut = fit(text, 140)
    assert "web.yaml:7" in cut and cut.endswith("cpu: Invalid value: must be positive")


@given(st.lists(st.integers(0, 120).map("x".__mul__), max_size=20).map(" ".join), st.integers(20, 255))
def test_fit_fits_and_leaves_short_text_alone(text, limit):
    assert len(fit(text, limit)) <= limit
    assert len(text) > limit or fit(text, limit) == text


def test_statuses_are_printable():
    assert all((status.context + status.description).isprintable() for status in commit_statuses(hostile()))
