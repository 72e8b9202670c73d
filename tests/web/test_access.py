import socket

import pytest

from gitops.web import service
from gitops.web.links import run_link
from tests.web.samples import item, record_run

TOKEN = "tökén:1"
PAGES = [
    "/environments",
    "/environments/prod",
    "/environments/prod/runs",
    "/environments/prod/runs/1",
    "/environments/prod/objects",
    "/environments/prod/object?kind=ConfigMap&namespace=shop&name=private",
    "/environments/prod/events",
]
GUARDED = ["/", "/api/v1/", *PAGES, *(f"/api/v1{page}" for page in PAGES)]


@pytest.fixture(autouse=True)
def _filled(store):
    for name in ("prod", "prod", "staging"):
        record_run(store, [item("private")], name)


def test_every_page_needs_the_token(start):
    web = start(token=f"{TOKEN}\n")
    for path in GUARDED:
        for wrong in ("", "Bearer", "Bearer nope", "Basic %%%", "Basic YQ", b"Bearer \xff"):
            refused = web.get(path, headers={"Authorization": wrong})
            assert (refused.status_code, "private" in refused.text) == (401, False), path
        assert refused.headers["www-authenticate"].startswith("Basic")
        assert web.get(path, headers={"Authorization": f"bearer {TOKEN}".encode()}).status_code == 200, path
        assert web.get(path, auth=("anyone", TOKEN), headers={"Host": "gitops.example.com"}).status_code == 200
    assert web.get("/environments/missing").status_code == 401
    for path in ("/healthz", "/readyz", "/metrics", "/static/style.css"):
        assert web.get(path).status_code == 200


def test_a_signed_link_opens_its_one_run(start):
    web = start(token=TOKEN)
    link = run_link("", "prod", 1, TOKEN)
    signature = link.partition("?")[2]
    page = web.get(link).text
    assert "private" in page
    assert "/runs/2" not in page
    assert f"filter=synced&amp;{signature}" in page or f"{signature}&amp;filter=synced" in page
    assert web.get(f"/api/v1{link}").json()["run"]["number"] == 1

    others = [path for path in GUARDED if not path.endswith("/runs/1")]
    for path in [*others, "/environments/prod/runs/2", "/environments/staging/runs/1"]:
        assert web.get(f"{path}{'&' if '?' in path else '?'}{signature}&run=1").status_code == 401, path
    for wrong in (link[:-1], f"{link}é", run_link("", "prod", 1, "another token")):
        assert web.get(wrong).status_code == 401


def test_without_a_token_only_loopback_names_are_answered(web):
    for path in [*GUARDED, "/metrics"]:
        for host in ("example.com", "localhost.example.com:80", "127.0.0.1@example.com", ""):
            assert web.get(path, headers={"Host": host}).status_code in (400, 403), (path, host)
    for host in ("localhost:9000", "127.0.0.1", "[::1]:80"):
        assert web.get("/", headers={"Host": host}).status_code == 200
    assert web.get("/readyz", headers={"Host": "pod.example.com"}).status_code == 200


def test_nothing_can_be_changed_and_every_answer_has_the_policy(web):
    for path in [*GUARDED, "/missing", "/static/live.js"]:
        assert web.post(path).status_code in (404, 405)
        policy = web.get(path).headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy


def test_the_webhook_is_judged_by_its_handler_alone(start):
    web = start(token=TOKEN, on_webhook=lambda headers, body: (headers.get("X-Signature"), body) == ("good", b"\xff{}"))
    assert web.post("/webhook", content=b"\xff{}", headers={"x-signature": "good"}).status_code == 202
    assert web.post("/webhook", content=b"\xff{}", auth=("", TOKEN)).status_code == 401
    assert start().post("/webhook").status_code == 401


def test_the_webhooks_body_is_limited_in_size_and_time(start, monkeypatch):
    monkeypatch.setattr(service, "BODY_BYTES", 100)
    web = start(on_webhook=lambda *_: True)
    assert web.post("/webhook", content=b"x" * 100).status_code == 202

    def status_of(rest):
        with socket.create_connection((web.base_url.host, web.base_url.port), timeout=60) as connection:
            connection.sendall(b"POST /webhook HTTP/1.1\r\nHost: localhost\r\n" + rest)
            return connection.recv(12)[-3:]

    assert status_of(b"Content-Length: 101\r\n\r\n") == b"413"
    assert status_of(b"Transfer-Encoding: chunked\r\n\r\n65\r\n" + b"x" * 101 + b"\r\n") == b"413"
    monkeypatch.setattr(service, "BODY_SECONDS", 0.05)
    assert status_of(b"Content-Length: 5\r\n\r\n") == b"408"
