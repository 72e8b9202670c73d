import json
import re
from xml.etree import ElementTree

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gitops.model.problem import error
from gitops.model.report import Change, Report
from gitops.report.markdown import render_markdown
from gitops.report.render import OUTPUTS, render
from gitops.report.schema import report_json_schema
from tests.report.samples import broken, eventful, hostile, item, report

STOPPED = report(sha=None, stopped="unavailable", problems=(error("Unreachable", "down"),))


@pytest.mark.parametrize("output", [name for name in OUTPUTS if name != "json"])
def test_no_control_character_gets_through(output):
    assert render(hostile(), output, verbose=True).replace("\n", "").isprintable()


@pytest.mark.parametrize("sample", [eventful(), hostile(), STOPPED])
def test_json_reads_back_and_satisfies_its_schema(sample):
    text = render(sample, "json")
    assert Report.from_json(json.loads(text)) == sample
    jsonschema_rs.validate(report_json_schema(), json.loads(text.replace("\\udcff", "")))


def test_the_schema_names_every_field_and_refuses_a_wrong_one():
    schema, document = report_json_schema(), eventful().to_json()
    assert set(schema["properties"]) == set(document)
    assert set(schema["properties"]["objects"]["items"]["properties"]) == set(document["objects"][0])
    assert set(schema["$defs"]["problem"]["properties"]) == set(document["problems"][0])
    document["objects"][0]["problems"][0]["line"] = 0
    assert not jsonschema_rs.is_valid(schema, document)


def test_annotations_are_escaped_and_point_into_the_workspace():
    problem = error("Invalid", "100%\nwrong", file="a,b:c.yaml", line=7, column=3)
    text = render(report(item("x", result="failed", problems=(problem,))), "github", path_prefix="./deploy/")
    assert text.split("\n")[0] == (
        "::error file=deploy/a%2Cb%3Ac.yaml,line=7,col=3,title=Invalid::ConfigMap/shop/x: 100%25 wrong"
    )


def test_manifest_text_is_no_workflow_command():
    text = render(hostile(), "github", verbose=True)
    assert re.findall(r"(?m)^\s*::(\w+)", text) == ["warning", "error"]
    assert "##[" not in text


def test_sarif():
    document = json.loads(render(eventful(), "sarif", path_prefix="my dir"))
    (run,) = document["runs"]
    assert document["version"] == "2.1.0"
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["Invalid", "NoSchema", "PruneDisabled"]
    general, located, _ = run["results"]
    assert general == {"ruleId": "NoSchema", "level": "warning", "message": {"text": "Widget has no schema"}}
    assert located["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20dir/apps/web.yaml"},
        "region": {"startLine": 7, "startColumn": 13},
    }
    assert json.loads(render(STOPPED, "sarif"))["runs"][0]["invocations"] == [{"executionSuccessful": False}]


@pytest.mark.parametrize(
    ("sample", "totals"),
    [
        (eventful(), "8 1 0 1"),
        (hostile(), "3 1 0 0"),
        (STOPPED, "1 0 1 0"),
        (report(item("a", result="progressing")), "1 1 0 0"),
        (report(item("a", result="progressing"), waited=False), "1 0 0 1"),
    ],
)
def test_junit_fails_exactly_when_the_run_does(sample, totals):
    suite = ElementTree.fromstring(render(sample, "junit").encode()).find("testsuite")
    assert " ".join(suite.get(name) for name in ("tests", "failures", "errors", "skipped")) == totals
    assert bool(suite.findall("*/failure") + suite.findall("*/error")) == bool(sample.exit_code())


_MARKUP = st.lists(st.sampled_from([*"`\n\r \\[]()<>*|$@#~", "```", "<b>", "</details>", "http://x.y"])).map("".join)


@given(_MARKUP)
def test_markdown_has_users_text_only_in_code(markup):
    text = f"{markup}EVIL{markup}"
    problem = error("Invalid", text, file=text, line=1, column=1, child=text)
    changes = (Change(text, text, text + "\n"), Change("a", None, text, text))
    sample = report(
        item(text, "update", file=text, changes=changes, problems=(problem,), drifted=True, drifted_by=(text,)),
        excerpts={f"{text}:1": text},
        suspended=text,
    )
    page = MarkdownIt().render(render(sample, "markdown", link=lambda file, _: f"https://forge.example/{file}"))
    outside = re.sub(r'(?s)<code.*?</code>|<a href="https://forge\.example/[^"]*">', "", page)
    assert "EVIL" not in outside
    assert set(re.findall(r"<(\w+)", outside)) <= {"h3", "h4", "p", "ul", "li", "pre", "details", "summary"}
    assert outside.count("<details>") == outside.count("</details>") == 1


@pytest.mark.parametrize("limit", [1000, 5000, 20_000])
def test_markdown_is_cut_with_errors_and_deletions_kept(limit):
    updates = [item(f"c{n}", "update", changes=(Change("a", "\u00e9" * 99, "b"),)) for n in range(200)]
    text = render_markdown(report(*updates, item("old", "delete"), broken()), limit=limit)
    assert len(text.encode()) <= limit
    assert "must be greater" in text and "ConfigMap/shop/old" in text and "Cut to fit" in text
    assert text.count("<details>") == text.count("</details>")
