"""No bytes give a traceback, a problem with no position, or a body that JSON cannot hold."""

import contextlib
import os

import orjson
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gitops.model.problem import Refused
from tests.manifests.support import config_map

PIECES = [
    *"apiVersion kind metadata name items List Secret data sops mac labels annotations generateName helm ignore".split(),
    *"a 1 1e999 .inf ~ y << &a *a !!int !!binary ! ? | > # % \\ud800 é \ufeff \x85 \0 \t \r ... --- {{".split(" "),
    *"{}[],\"'",
    *[": ", ": ", "\n", "\n", "\n  ", "\n    ", "\n- ", " ", "\n---\n", config_map("a"), "kind: List\nitems:\n- "],
]
KEYS = st.sampled_from(PIECES[:15])
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=12,
)
TEXT = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
FILES = st.one_of(
    st.binary(max_size=50),
    TEXT.map(str.encode),
    TEXT.map(lambda text: config_map("a", f"spec: {text}").encode()),
    st.dictionaries(KEYS, DATA).map(lambda data: repr({"apiVersion": "v1", "kind": "A", **data}).encode()),
)
EXAMPLES = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "200")),
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@EXAMPLES
@given(data=FILES, field=st.lists(st.sampled_from([*PIECES[:16], *'.[]0="']), max_size=8).map("".join))
def test_any_manifest(folder, data, field):
    loaded = folder.load({"a.yaml": data})
    for problem in [*loaded.problems, *(problem for item in loaded.manifests for problem in item.problems)]:
        assert problem.file == "a.yaml" and problem.line >= 1 and problem.column >= 1
        orjson.dumps(problem.to_json())
    for item in loaded.manifests:
        assert orjson.loads(orjson.dumps(item.document.body()))["kind"] == item.kind
        assert item.document.locate(field).line >= 1
    assert loaded.manifests or loaded.problems or loaded.skipped or b"items" in data
    assert all(lines.start >= 1 for lines in loaded.secret_lines["a.yaml"])


@EXAMPLES
@given(data=FILES | DATA.map(lambda data: repr(data).encode()))
def test_any_settings(folder, data):
    with contextlib.suppress(Refused):
        assert folder.load({".gitops.yaml": data}).settings.namespace == "default"
