"""The pages of a store that real syncs filled."""

import base64
import html
import re
import shutil
from pathlib import Path

import pytest

from gitops import SyncOptions, sync

EXAMPLE = Path(__file__).parents[2] / "examples" / "repo"
VALUE = "planted-secret-value"


def secret(value, **more):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"key": value}, **more}


@pytest.fixture
def push(repo, state):
    def pushed(files):
        repo.commit(files)
        return sync(SyncOptions(str(repo), state=state))

    return pushed


def crawl(web):
    """Every page that links lead to, and its JSON."""
    pages, waiting = {}, {"/"}
    while waiting:
        path = waiting.pop()
        response = web.get(path)
        assert response.status_code == 200, path
        pages[path] = response.text
        links = {html.unescape(link) for link in re.findall(r'href="(/[^"]*)"', response.text)}
        waiting |= {link for link in links if link not in pages and "q=" not in link}
    return pages


def test_every_link_works_and_no_page_shows_a_secret(repo, push, web):
    shutil.copytree(EXAMPLE, repo.path, dirs_exist_ok=True)
    assert push({"secret.yaml": secret(f"{VALUE}-1")}).outcome == "succeeded"
    assert push({"secret.yaml": secret(f"{VALUE}-2")}).outcome == "succeeded"
    unreadable = f"apiVersion: v1\nkind: Secret\nstringData: {{key: {VALUE}"
    assert push({"secret.yaml": secret(VALUE, data={"bad": VALUE}), "cut.yaml": unreadable}).outcome == "failed"

    pages = crawl(web)
    assert any("/object?kind=Secret" in path for path in pages)
    for path, page in pages.items():
        assert VALUE not in page, path
        assert base64.b64encode(VALUE.encode()).decode()[:24] not in page, path


def test_an_object_has_its_problems_children_conditions_events_and_history(repo, push, web):
    shutil.copytree(EXAMPLE, repo.path, dirs_exist_ok=True)
    push({})
    push({"control-planes/edge.yaml": without_its_hook(repo)})
    query = {"group": "tenancy.kflex.kubestellar.org", "kind": "ControlPlane", "name": "edge"}
    found = web.get("/api/v1/environments/default/object", params=query).json()
    page = web.get("/environments/default/object", params=query).text

    assert [change["result"] for change in found["history"]] == [found["result"], "synced"]
    assert {condition["type"]: condition["status"] for condition in found["conditions"]}["Ready"] == "False"
    assert found["events"][0]["type"] == "Warning"
    assert ("Namespace", "edge-system") in [(child["kind"], child["name"]) for child in found["children"]]
    for shown in ("control-planes/edge.yaml:", 'class="excerpt"', "edge-system", "Conditions", "Events", "History"):
        assert shown in page


def without_its_hook(repo):
    return (repo.path / "control-planes" / "edge.yaml").read_text().replace("hookName: ", "hookName: missing-")
