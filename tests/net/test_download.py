import contextlib
import gzip
import http.server
import socket
import ssl
import subprocess
import threading
import time

import pytest

from gitops.model.problem import Refused
from gitops.net.download import download
from tests.support.processes import free_port, http_server

LOOPBACK = ["127.0.0.1"]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, argument = self.path.partition("?")
        with contextlib.suppress(OSError):
            match path:
                case "/to":
                    self.answer(302, Location=argument or "/to")
                case "/status":
                    self.answer(int(argument))
                case "/zeros":
                    self.answer(200, gzip.compress(bytes(int(argument))), **{"Content-Encoding": "gzip"})
                case "/short":
                    self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab")
                case "/trickle":
                    self.wfile.write(b"HTTP/1.0 200 OK\r\n" + (b"\r\n" if argument == "body" else b"X: "))
                    while self.wfile.write(b"x"):
                        time.sleep(0.02)
                case _:
                    self.answer(200, f"{self.headers['Host']} {self.headers['Authorization']}".encode())

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def url():
    with http_server(Handler) as base:
        yield base


def fetch(url, authorization=None, allow_hosts=LOOPBACK, **limits):
    return download(url, authorization=authorization, allow_hosts=allow_hosts, **limits)


def refusal(*arguments, **options):
    with pytest.raises(Refused) as raised:
        fetch(*arguments, **options)
    (problem,) = raised.value.problems
    assert problem.message.isprintable()
    return f"{problem.reason}: {problem.message}"


def test_authorization_stays_with_its_origin(url):
    assert fetch(f"{url}/to?/echo", "Bearer t\n").endswith(b" Bearer t")
    with http_server(Handler) as other:
        assert fetch(f"{url}/to?{other}/echo", "Bearer t").endswith(b" None")


def test_an_illegal_header_value_is_not_echoed(url):
    assert "marked" not in refusal(url, "Bearer marked\r\nX: y")


def test_every_hop_is_guarded(url):
    assert refusal(url, allow_hosts=[]).startswith("AddressRefused")
    with http_server(Handler) as other:
        assert refusal(f"{url}/to?{other}/", allow_hosts=[url.removeprefix("http://")]).startswith("AddressRefused")
    assert refusal(f"{url}/to?file:///x").startswith("AddressRefused")


def test_it_connects_to_the_address_that_it_looked_up(url, monkeypatch):
    real, asked = socket.getaddrinfo, []
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *a, **k: asked.append(host) or real("127.0.0.1", *a, **k))
    monkeypatch.setenv("no_proxy", "*")
    named = url.replace("127.0.0.1", "files.test")
    assert fetch(named, allow_hosts=["files.test"]).startswith(b"files.test:")
    assert asked == ["files.test", "127.0.0.1"]


def test_a_proxy_from_the_environment_is_used(url, monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: real("127.0.0.1", *a, **k))
    monkeypatch.setenv("http_proxy", url)
    monkeypatch.setenv("no_proxy", "other.test")
    host = f"files.test:{free_port()}"
    assert fetch(f"http://{host}/x", allow_hosts=["files.test"]) == f"{host} None".encode()


@pytest.mark.parametrize(
    ("path", "expected"),
    [("/status?404", "HTTP 404 Not Found"), ("/status?204", "HTTP 204"), ("/to", "redirects"), ("/short", "cut short")],
)
def test_failures_name_their_cause(url, path, expected):
    message = refusal(url.replace("://", "://me:hunter2@") + path)
    assert message.startswith("FetchFailed") and expected in message and "hunter2" not in message


def test_nobody_listening():
    assert "Connection refused" in refusal(f"http://127.0.0.1:{free_port()}/")


@pytest.mark.parametrize("part", ["headers", "body"])
def test_a_trickle_meets_the_deadline(url, part):
    assert "timed out" in refusal(f"{url}/trickle?{part}", seconds=0.3)


def test_the_size_limit_counts_inflated_bytes(url):
    assert fetch(f"{url}/zeros?1000", max_bytes=1000) == bytes(1000)
    assert "larger than the limit of 1000 bytes" in refusal(f"{url}/zeros?1001", max_bytes=1000)


def test_tls_is_checked_against_the_name_not_the_address(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            named = f"https://localhost:{server.server_port}/"
            assert "certificate verify failed" in refusal(named, allow_hosts=["localhost"])
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
            assert fetch(named, allow_hosts=["localhost"]).startswith(b"localhost:")
            assert "mismatch" in refusal(named.replace("localhost", "127.0.0.1"))
        finally:
            server.shutdown()
