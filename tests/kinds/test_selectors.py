import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitops.kinds.hnc.selectors import is_selected
from gitops.model.problem import Refused
from tests.kinds.builders import role

LABELS = {"env": "prod", "empty": "", "root.tree.hnc.x-k8s.io/depth": "1", "team.tree.hnc.x-k8s.io/depth": "0"}


def selected(by_default=False, **selectors):
    annotations = {f"propagate.hnc.x-k8s.io/{name}": text for name, text in selectors.items()}
    return is_selected(role("reader", "root", annotations=annotations), LABELS, by_default=by_default)


@pytest.mark.parametrize(
    ("selectors", "expected"),
    [
        ({}, False),
        ({"by_default": True}, True),
        ({"all": "True"}, True),
        ({"by_default": True, "none": "true"}, False),
        ({"by_default": True, "none": "false"}, True),
        ({"select": "env=prod"}, True),
        ({"select": "env == prod, !legacy, empty="}, True),
        ({"select": "env in (dev, prod),env"}, True),
        ({"select": "env notin (dev,prod)"}, False),
        ({"select": "env!=prod"}, False),
        ({"treeSelect": "team"}, True),
        ({"treeSelect": "root, !team"}, False),
        ({"treeSelect": "!other", "select": "env=dev"}, False),
    ],
)
def test_selection(selectors, expected):
    assert selected(**selectors) is expected


@pytest.mark.parametrize(
    ("name", "text"),
    [("select", text) for text in ("env in (a", "a,", "!a=b", "a=b c", "a=+", "a>1")]
    + [("treeSelect", "a, b"), ("treeSelect", "A"), ("treeSelect", "a,"), ("none", "yes")],
)
def test_a_bad_selector_points_at_its_annotation(name, text):
    with pytest.raises(Refused) as refusal:
        selected(**{name: text})
    [problem] = refusal.value.problems
    assert (problem.field, str(problem.subject)) == (
        f"metadata.annotations[propagate.hnc.x-k8s.io/{name}]",
        "Role/root/reader",
    )


@given(st.lists(st.sampled_from([*"!=(), \n", "env", "in", "notin", "prod"])).map("".join))
def test_any_text_is_a_verdict_or_a_refusal(text):
    try:
        assert selected(select=text, treeSelect=text) in (True, False)
    except Refused as refusal:
        assert refusal.problems[0].reason == "CannotParseSelector"
