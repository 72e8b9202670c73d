"""Follows a kustomization to everything that it reads, and checks each reference before kustomize sees it.

Kustomize gets the kustomizations as they were parsed here, so it cannot find a reference in them that was not checked.
"""

import contextlib
import copy
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from gitops.manifests import limits
from gitops.manifests.documents import SourceFile
from gitops.manifests.paths import KUSTOMIZATION_NAMES, find, join, leaves_repository
from gitops.manifests.records import digest_of
from gitops.manifests.render.charts import ChartExporter
from gitops.manifests.render.config_file import (
    EACH,
    ConfigFile,
    Slot,
    documents_of,
    placed,
    read_documents,
    slots,
    text_of,
    texts,
)
from gitops.manifests.render.export import REPOSITORY, Export, Mount, Role, as_yaml
from gitops.manifests.render.remote import Remotes, is_file_url, is_remote
from gitops.model.manifest import Position
from gitops.model.problem import Problem, Refused, error
from gitops.source.snapshot import Entry
from gitops.validation.suggest import closest

_FILES: dict[tuple[str, ...], Role] = {
    ("crds", EACH): "other",
    ("configurations", EACH): "other",
    ("openapi", "path"): "other",
    ("replacements", EACH, "path"): "other",
    ("patches", EACH, "path"): "objects",
    ("patchesJson6902", EACH, "path"): "objects",
    ("configMapGenerator", EACH, "envs", EACH): "other",
    ("configMapGenerator", EACH, "env"): "other",
    ("configMapGenerator", EACH, "files", EACH): "other",
    ("secretGenerator", EACH, "envs", EACH): "variables",
    ("secretGenerator", EACH, "env"): "variables",
    ("secretGenerator", EACH, "files", EACH): "secret",
    ("helmCharts", EACH, "valuesFile"): "values",
    ("helmCharts", EACH, "additionalValuesFiles", EACH): "values",
}
_FILES_OF_BUILTINS: dict[tuple[str, ...], Role] = {
    ("path",): "objects",
    ("paths", EACH): "objects",
    ("targetFilePath",): "other",
    ("replacements", EACH, "path"): "other",
    ("envs", EACH): "variables",
    ("env",): "variables",
    ("files", EACH): "secret",
}
_PLUGIN_FIELDS = ("generators", "transformers", "validators")
# A patch could turn a built-in's checked configuration into one that reads any file.
_ALLOWED_AROUND_BUILTINS = {"apiversion", "kind", "metadata", "resources", "bases", "nameprefix", "namesuffix"}


@dataclass(slots=True)
class Layer:
    """One kustomization of a render."""

    file: ConfigFile
    is_component: bool
    covers: set[str] = field(default_factory=set)  # the files of the objects that it transforms


@dataclass(slots=True)
class _Place:
    """Where references are followed from."""

    mount: Mount
    directory: str
    trail: tuple[str, ...]  # the kustomizations that led here
    entry: Position | None = None  # for a remote base, the line of the repository that led to it
    plugin_root: "_Place | None" = None  # set while what is read is configuration for that kustomization


class Scan:
    def __init__(self, remotes: Remotes) -> None:
        self._remotes = remotes
        self._covers: dict[tuple[str, str | None], set[str]] = {}
        self.export = Export()
        self.layers: list[Layer] = []  # in the order that they apply
        self.resources: list[str] = []  # the repository's files of objects
        self.references: list[tuple[str, Position]] = []
        self.values_files: list[str] = []
        self.problems: list[Problem] = []
        self.is_component = self.uses_helm = self.wants_origins = False

    def root(self, mount: Mount, directory: str) -> Position:
        """The position of the directory's kustomization."""
        anchor = Position(join(directory, (_kustomizations_in(mount, directory) or KUSTOMIZATION_NAMES)[0]), 1, 1)
        with self._reporting(anchor):
            self._kustomization(_Place(mount, directory, ()))
        return anchor

    @contextlib.contextmanager
    def _reporting(self, where: Position, place: _Place | None = None) -> Iterator[None]:
        """One bad reference does not hide the next."""
        try:
            yield
        except Refused as refusal:
            found = placed(refusal.problems, where)
            if place and place.entry:
                found = [error(p.reason, f"in a remote base, {p.file}:{p.line}: {p.message}") for p in found]
            self.problems += placed(found, (place and place.entry) or where)

    def _kustomization(self, place: _Place) -> set[str]:
        exported = place.mount.exported(place.directory)
        if exported in place.trail or len(place.trail) > limits.INCLUDE_DEPTH:
            raise Refused(error("RenderFailed", f"{place.directory or '.'} includes itself, or lies too deep"))
        key = (exported, place.plugin_root.trail[-1] if place.plugin_root else None)
        if key in self._covers:
            return self._covers[key]
        file = self._read(place)
        value = copy.deepcopy(file.tree.value)
        if place.plugin_root and not {name.casefold() for name in value} <= _ALLOWED_AROUND_BUILTINS:
            raise Refused(error("RenderRefused", "a directory of transformers or generators may only list `resources`"))
        layer = Layer(file, text_of(value, "kind") == "Component", {file.name})
        inside = _Place(place.mount, place.directory, (*place.trail, exported), place.entry, place.plugin_root)
        self._follow_all(inside, layer, value)
        if not place.trail:
            self.is_component = layer.is_component
            self._ask_for_origins(value)
        self.export.put(place.mount.exported(file.name), as_yaml(value))
        if place.entry is None:
            self.layers.append(layer)
        self._covers[key] = layer.covers
        return layer.covers

    def _read(self, place: _Place) -> ConfigFile:
        names = _kustomizations_in(place.mount, place.directory)
        if len(names) != 1:
            count = "more than one kustomization file" if names else "no kustomization.yaml"
            raise Refused(error("RenderFailed", f"the directory {place.directory or '.'} has {count}"))
        name = join(place.directory, names[0])
        self.export.use(place.mount, name)
        if place.trail:
            self.export.use(place.mount, place.directory)
        try:
            documents = read_documents(place.mount.snapshot, name)
            if len(documents) != 1 or not isinstance(documents[0].tree.value, dict):
                message = "a kustomization must be one mapping; for one with no objects, write `resources: []`"
                raise Refused(error("RenderFailed", message, file=name, line=1, column=1))
        except Refused:
            # A base must not be applied by itself because the overlay that includes it has a typo.
            for word in re.findall(r"[\w./-]+", SourceFile(name, place.mount.snapshot.read).rough_text()):
                if (path := join(place.directory, word)) != place.directory:
                    self.export.use(place.mount, path)
            raise
        return documents[0]

    def _follow_all(self, place: _Place, layer: Layer, value: Any) -> None:
        def each(found: Sequence[Slot]) -> Iterator[tuple[Slot, Position]]:
            return ((slot, layer.file.at(slot.steps)) for slot in found)

        for slot, where in each([s for key in ("resources", "bases", "components") for s in texts(value, key, EACH)]):
            with self._reporting(where, place):
                layer.covers |= self._resource(place, slot, where)
        for slot, where in each([slot for key in _PLUGIN_FIELDS for slot in texts(value, key, EACH)]):
            with self._reporting(where, place):
                if inline := _inline(place, slot.value):
                    for document in inline:
                        self._builtin(place, document.tree.value, where)
                else:
                    self._resource(_Place(place.mount, place.directory, place.trail, place.entry, place), slot, where)
        for slot, where in each(texts(value, "patchesStrategicMerge", EACH)):
            with self._reporting(where, place):
                if not _inline(place, slot.value):
                    self._file(place, slot, "objects", where)
        for keys, role in _FILES.items():
            for slot, where in each(texts(value, *keys)):
                with self._reporting(where, place):
                    self._file(place, slot, role, where)
        for slot, where in each(list(slots(value, "helmCharts", EACH))):
            with self._reporting(where, place):
                self._chart(place, slot.value, text_of(value, "helmGlobals", "chartHome") or "charts")
        for slot, where in each(list(slots(value, "helmChartInflationGenerator"))):
            with self._reporting(where, place):
                if slot.value:
                    raise Refused(error("RenderRefused", "helmChartInflationGenerator is not run; use `helmCharts`"))
        for slot in slots(value, "helmGlobals", "configHome"):
            slot.set("")  # helm would load plugins from it

    def _resource(self, place: _Place, slot: Slot, where: Position) -> set[str]:
        here = place.mount.exported(place.directory)
        if is_remote(slot.value) and not is_file_url(slot.value):
            mount, directory = self._remotes.base(slot.value)
            entry = place.entry or where
            real, found = self._resolve(_Place(mount, "", ()), directory or ".")
        else:
            mount, entry = place.mount, place.entry  # type: ignore[assignment]
            if is_remote(slot.value) or (resolved := self._resolve(place, slot.value))[1].kind == "file":
                return self._objects(place, slot, where)
            real, found = resolved
        slot.set(posixpath.relpath(mount.exported(real), here))
        if found.kind == "file":
            raise Refused(error("RenderFailed", "a remote base must be a directory"))
        self._note(place, real, where)
        return self._kustomization(_Place(mount, real, place.trail, entry, place.plugin_root))

    def _objects(self, place: _Place, slot: Slot, where: Position) -> set[str]:
        if place.plugin_root and is_remote(slot.value):
            raise Refused(error("RenderRefused", "a transformer or generator cannot come from a URL"))
        path = self._file(place, slot, "objects", where)
        if path is None:
            return set()
        if place.plugin_root:
            for document in read_documents(place.mount.snapshot, path):
                with self._reporting(document.at(), place):
                    self._builtin(place.plugin_root, document.tree.value, document.at())
        elif place.entry is None:
            self.resources.append(path)
        return {path}

    def _builtin(self, place: _Place, configuration: Any, where: Position) -> None:
        kind = text_of(configuration, "kind")
        if text_of(configuration, "apiVersion") != "builtin" or "Helm" in kind or any(slots(configuration, "items")):
            raise Refused(error("RenderRefused", f"{kind or 'this'} is a plugin, and kustomize is run without plugins"))
        for keys, role in _FILES_OF_BUILTINS.items():
            for slot in texts(configuration, *keys):
                if is_remote(slot.value.rpartition("=")[2]) or is_remote(slot.value):
                    raise Refused(error("RenderRefused", f"a {kind} cannot read a URL"))
                if not (keys[0] == "paths" and _inline(place, slot.value)):
                    self._file(place, slot, role, where)

    def _file(self, place: _Place, slot: Slot, role: Role, where: Position) -> str | None:
        """Its path, unless it is remote."""
        key, written = "", slot.value
        if str(slot.steps[-2:][0]).casefold() == "files" and "=" in written:
            key, written = (part.strip() for part in written.split("=", 1))
        if is_remote(written):
            name = f"remote/{digest_of(written.encode())}/{posixpath.basename(written.partition('?')[0]) or 'file'}"
            self.export.put(name, self._remotes.file(written))
            relative = posixpath.relpath(name, place.mount.exported(place.directory))
            slot.set(f"{key}={relative}" if key else relative)
            return None
        real, entry = self._resolve(place, written)
        if entry.kind != "file":
            raise Refused(error("RenderFailed", f"{written} is a directory, and a file is needed here"))
        path = join(place.directory, written)
        self.export.copy(place.mount, path, role)
        self.export.use(place.mount, real)
        self._note(place, path, where)
        if role in ("values", "variables", "secret") and place.entry is None:
            self.values_files.append(path)
        return path

    def _chart(self, place: _Place, chart: Any, home: str) -> None:
        self.uses_helm = True
        name, version, repository = (text_of(chart, key) for key in ("name", "version", "repo"))
        if any(slot.value.startswith("-") for slot in texts(chart, "releaseName")):
            raise Refused(error("RenderRefused", "a release's name cannot start with `-`"))
        if len({key.casefold() for key in chart}) != len(chart) if isinstance(chart, dict) else True:
            raise Refused(error("RenderFailed", "a chart must be a mapping that has each key once"))
        # Where kustomize looks before it would run `helm pull`.
        directory = join(
            place.directory, posixpath.join(home, f"{name}-{version}" if version and repository else "", name)
        )
        if leaves_repository(directory) or not name:
            raise Refused(error("RenderRefused", "a chart needs a name, and a place inside the repository"))
        exporter = ChartExporter(self.export, self._remotes)
        if repository and find(place.mount.snapshot, directory) is None:
            exporter.remote(repository, name, version, place.mount.exported(directory))
        else:
            exporter.local(place.mount, directory, place.mount.exported(directory))
        for slot in texts(chart, "repo"):
            slot.set("already-fetched")

    def _resolve(self, place: _Place, written: str) -> tuple[str, Entry]:
        path = join(place.directory, written)
        try:
            if leaves_repository(path):
                raise PermissionError
            real, entry = place.mount.snapshot.resolve(path)
        except PermissionError:
            raise Refused(error("RenderRefused", f"{written} is outside the repository")) from None
        except OSError as failure:
            raise Refused(error("RenderFailed", f"{written}: {failure.strerror}{self._hint(place, path)}")) from None
        if entry.kind == "missing-submodule":
            raise Refused(error("MissingSubmodule", f"the submodule {real} is not there: {entry.detail}"))
        if entry.kind == "file" and place.mount.ignores(path):
            raise Refused(error("RenderFailed", f"{written} is left out by .sourceignore"))
        return real, entry

    def _hint(self, place: _Place, path: str) -> str:
        parent, name = posixpath.split(path)
        found = find(place.mount.snapshot, parent)
        if not found or found[1].kind != "directory":
            return ""
        names = (other for other in place.mount.snapshot.entries(found[0]) if other not in KUSTOMIZATION_NAMES)
        if (meant := closest(name, names)) is None or join(parent, meant) == place.directory:
            return ""
        self.export.use(place.mount, join(parent, meant))  # so that it is not applied by itself meanwhile
        return f' (did you mean "{meant}"?)'

    def _note(self, place: _Place, path: str, where: Position) -> None:
        if place.mount.prefix == REPOSITORY:
            self.references.append((path, where))

    def _ask_for_origins(self, value: dict[str, Any]) -> None:
        self.wants_origins = any(slot.value == "originAnnotations" for slot in texts(value, "buildMetadata", EACH))
        asked = value.get("buildMetadata") or []
        if isinstance(asked, list) and not self.wants_origins:
            value["buildMetadata"] = [*asked, "originAnnotations"]


def _kustomizations_in(mount: Mount, directory: str) -> list[str]:
    found = ((name, find(mount.snapshot, join(directory, name))) for name in KUSTOMIZATION_NAMES)
    return [name for name, entry in found if entry and entry[1].kind == "file"]


def _inline(place: _Place, text: str) -> list[ConfigFile]:
    """The documents of an entry that is YAML and not a path. Kustomize tries it as a path if it cannot read it."""
    if ":" not in text or is_remote(text) or leaves_repository(join(place.directory, text)):
        return []
    try:
        documents = documents_of("", f"{text}\n")
    except Refused as refusal:
        raise Refused(error("InvalidSyntax", f"in this entry: {refusal}")) from None
    return documents if all(isinstance(document.tree.value, dict) for document in documents) else []
