"""A directory to write files into and load, and what its files may refer to."""

import contextlib
import io
import subprocess
import tarfile
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from gitops.manifests.load import load
from gitops.source.directory import DirectorySnapshot
from tests.support.programs import programs


def config_map(name, extra=""):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n{extra}"


def secret(name, value):
    return f"apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\nstringData:\n  password: {value}\n"


def names(loaded):
    return [manifest.name for manifest in loaded.manifests]


def places(problems):
    return [(problem.severity, problem.reason, problem.file, problem.line) for problem in problems]


def bodies(loaded):
    return [manifest.document.body() for manifest in loaded.manifests]


class Folder:
    def __init__(self, parent):
        self.path, self.cache = parent / "folder", parent / "cache"
        self.path.mkdir()

    def write(self, files):
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())

    def load(self, files=None, path="", **options):
        self.write(files or {})
        return load(DirectorySnapshot(self.path), path, cache=self.cache, **options)

    def cached_bytes(self):
        return b"".join(file.read_bytes() for file in self.cache.rglob("*") if file.is_file())


def chart(directory, templates, extra=""):
    name = directory.rpartition("/")[2]
    files = {f"{directory}/templates/{file}": text for file, text in templates.items()}
    return {f"{directory}/Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: 1.0.0\n{extra}", **files}


def packaged(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return archive.getvalue()


class AgeKey:
    def __init__(self, file):
        self.file = file
        subprocess.run([programs() / "age-keygen", "-o", file], check=True, capture_output=True)
        self.recipient = file.read_text().split("public key: ")[1].split()[0]

    def encrypt(self, text, form="yaml", only="^(data|stringData)$"):
        command = [programs() / "sops", "encrypt", "--age", self.recipient, "--input-type", form, "--output-type", form]
        command += ["--encrypted-regex", only] if only else []
        return subprocess.run([*command, "/dev/stdin"], input=text.encode(), check=True, capture_output=True).stdout


@contextlib.contextmanager
def serving():
    """A loopback server. A route is a body, or a function from the request's headers to (status, headers, body)."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            route = server.routes.get(self.path.partition("?")[0], lambda _: (404, {}, b""))
            status, headers, body = route(self.headers) if callable(route) else (200, {}, route)
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.routes, server.asked = {}, []
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
