"""A directory to write files into and load."""

import textwrap

from gitops.manifests.load import load
from gitops.source.directory import DirectorySnapshot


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
