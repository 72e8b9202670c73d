"""Renders a directory with `kustomize build`, and traces its objects to their files."""

import posixpath
import re
import threading
from dataclasses import replace
from functools import cached_property
from typing import Any

from gitops.manifests.documents import SourceFile
from gitops.manifests.reader import parse_bytes, read_limited
from gitops.manifests.records import Parsed
from gitops.manifests.render.blame import Blame
from gitops.manifests.render.config_file import EACH, placed, slots, text_of
from gitops.manifests.render.export import REPOSITORY, Mount
from gitops.manifests.render.job import Job, Origin, Program
from gitops.manifests.render.kustomization import Scan
from gitops.manifests.render.remote import Remotes
from gitops.model.identity import Object, dig
from gitops.model.manifest import Position
from gitops.model.problem import Problem, Refused, error, errors

_ORIGIN = "config.kubernetes.io/origin"
_ORIGIN_FILE = re.compile(r"^(?:path|configuredIn): ['\"]?(.+?)['\"]?$", re.MULTILINE)
# kustomize wraps a cause once for each base that it went through.
_WRAPPING = re.compile(
    r"^.*(?:accumulating (?:resources|components)|recursed accumulation of path '[^']*'): ", re.DOTALL
)
_LONGEST_NAME = 253


def kustomize_job(mount: Mount, directory: str, remotes: Remotes) -> tuple[Job, bool]:
    """The job, and whether the directory is a Component."""
    scan = Scan(remotes)
    anchor = scan.root(mount, directory)
    # As in Flux, a file may lie outside its kustomization's directory. The scan has kept each inside the repository.
    command: list[str | Program] = [Program("kustomize"), "build", "--load-restrictor=LoadRestrictionsNone"]
    if scan.uses_helm:
        command += ["--enable-helm", "--helm-command", Program("helm")]
    tracer = _Tracer(mount, directory, scan, anchor)
    job = Job(directory, anchor, scan.export, tracer, [*command, mount.exported(directory)], problems=scan.problems)
    job.values_files = scan.values_files
    return job, scan.is_component


class _Tracer:
    def __init__(self, mount: Mount, directory: str, scan: Scan, anchor: Position) -> None:
        self._mount, self._directory, self._scan, self._anchor = mount, directory, scan, anchor
        self._objects: dict[str, dict[tuple[str, str], list[tuple[str, Origin]]]] = {}
        self._lock = threading.Lock()

    def origin(self, text: str, value: Object) -> Origin:
        written = _ORIGIN_FILE.search(str(dig(value, "metadata", "annotations", _ORIGIN)))
        if not self._scan.wants_origins:
            _drop_origins(value, everywhere=text.count(_ORIGIN) > 1)
        exported = posixpath.normpath(
            posixpath.join(self._mount.exported(self._directory), written[1] if written else "")
        )
        file = exported.removeprefix(f"{REPOSITORY}/")
        kind, name = str(value.get("kind")), str(dig(value, "metadata", "name"))[:_LONGEST_NAME]
        if file in self._resources:
            return self._in_file(file, kind, name, dig(value, "metadata", "namespace"))
        return self._generated(file, kind, name)

    def locate(self, origin: Origin, body: Object, field: str | None) -> Position:
        with self._lock:
            return self._blame.locate(origin, body, field)

    def explain(self, complaint: str) -> list[Problem]:
        """Our own parser's problems are better placed than kustomize's, so they come first."""
        found = []
        for file in dict.fromkeys(self._scan.resources):
            for _, parsed in self._parse(file):
                problems = [*parsed.problems, *(problem for record in parsed.records for problem in record.problems)]
                found += [replace(problem, file=file) for problem in errors(problems)]
        cause = _WRAPPING.sub("", complaint).strip("\"' ")
        if found:
            return found
        return placed([error("RenderFailed", f"kustomize build failed: {cause}")], self._named_in(complaint, cause))

    def _named_in(self, complaint: str, cause: str) -> Position:
        """The line that brings in the file or the base that kustomize names last."""
        mentions = [
            (max(complaint.rfind(f"{path}'"), cause.rfind(posixpath.basename(path)) + len(complaint)), where)
            for path, where in self._scan.references
            if "." in posixpath.basename(path) and posixpath.basename(path) in cause
        ]
        if mentions:
            return max(mentions)[1]
        inner = re.findall(r"recursed accumulation of path '([^']*)'", complaint)
        layers = [layer for layer in self._scan.layers if inner and posixpath.dirname(layer.file.name) == inner[-1]]
        layers = layers or self._scan.layers[-1:]
        if unknown := re.search(r'unknown field "([^"]+)"', cause):
            for layer in layers:
                return layer.file.at([unknown[1]])
        return layers[0].file.at() if layers else self._anchor

    @cached_property
    def _resources(self) -> set[str]:
        return set(self._scan.resources)

    @cached_property
    def _blame(self) -> Blame:
        return Blame(self._scan.layers, lambda name: SourceFile(name, self._mount.snapshot.read), self._anchor)

    def _parse(self, file: str) -> list[tuple[int, Parsed]]:
        try:
            return parse_bytes(read_limited(self._mount.snapshot, file), None)
        except Refused as refusal:
            return [(0, Parsed([], [], refusal.problems))]

    def _in_file(self, file: str, kind: str, name: str, namespace: Any) -> Origin:
        """The object of that kind with the longest name that a prefix and a suffix could have made into this one."""
        if file not in self._objects:
            self._objects[file] = {}
            for index, (offset, parsed) in enumerate(self._parse(file)):
                for record in parsed.records:
                    origin = Origin(file, offset + record.line, index, record.item)
                    self._objects[file].setdefault((record.kind, record.name), []).append((record.namespace, origin))
        objects = self._objects[file]
        for length in range(len(name), 0, -1):
            for start in range(len(name) - length + 1):
                if found := objects.get((kind, name[start : start + length])):
                    return next((origin for written, origin in found if written == namespace), found[0][1])
        renamed = (found[0][1] for (written, _), found in objects.items() if written == kind)
        return next(renamed, Origin(file, 1))

    def _generated(self, file: str, kind: str, name: str) -> Origin:
        for layer in self._scan.layers:
            if layer.file.name == file:
                generators = slots(layer.file.tree.value, f"{kind}Generator", EACH)
                named = [slot for slot in generators if text_of(slot.value, "name") in name]
                named.sort(key=lambda slot: -len(text_of(slot.value, "name")))
                entries = named or list(slots(layer.file.tree.value, "helmCharts", EACH))
                return Origin(file, layer.file.at(entries[0].steps if entries else ()).line)
        return Origin(self._anchor.file, self._anchor.line)


def _drop_origins(value: Any, everywhere: bool) -> None:
    """A replacement may have copied the annotations to another place."""
    if isinstance(value, dict):
        metadata = value.get("metadata")
        if isinstance(metadata, dict) and isinstance(annotations := metadata.get("annotations"), dict):
            had_origin = annotations.pop(_ORIGIN, None) is not None
            if had_origin and not annotations:
                del metadata["annotations"]
    if everywhere and isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            _drop_origins(child, everywhere)
