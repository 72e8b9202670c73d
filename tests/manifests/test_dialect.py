"""A manifest means here what it means to the real kubectl."""

import json
import random
import subprocess

import pytest

from gitops.manifests.parse import parse_documents
from gitops.model.problem import Refused
from tests.manifests.support import config_map
from tests.support.programs import programs

HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata:\n  name: a\n"
SCALARS = """
y Y yes Yes YES on On ON True TRUE true n N no No NO off Off OFF false yEs tRue nUll _1 = << 1e400 ~ null Null NULL
0644 0o644 0O17 08 09.5 0x1F 0X1f -0x1F 0b11 -0b11 0B1 1_000 1__0 1_ +1 -0 -0.0 00 0_8 1e3 12e03 1234e56 1E+2 1e-7
1.0 1. 1.10 .5 -.5 +.5 .5_0 ._5 .5e3 . .. + 1:30 190:20:30.15 2024-01-02 2001-12-14T21:59:43.10-05:00 1.2.3 10.0.0.1
9223372036854775807 9223372036854775808 -9223372036854775808 -9223372036854775809 18446744073709551615 1e18 1e19 1e21
18446744073709551616 0xFFFFFFFFFFFFFFFF 0x1FFFFFFFFFFFFFFFF 123456789012345678.0 0777777777777777777777777 0x 0b2 0o8 ١٢
"""
VALUES = [
    "!!binary aGk=",
    "!foo 12",
    "! 12",
    "!!set {a}",
    "!!str 12",
    '!!int "12"',
    "!!float 1",
    "!!bool yes",
    "!!null ~",
    "!!timestamp 2024-01-02",
    "'yes'",
    '"\\u00e9\\x41\\U0001F600"',
    "{1: a, 0x10: a, 010: a, 1.50: a, on: a, n: a, =: a, 1e3: a, 1e6: a, 0.00001: a, 3.14159265358979: a, 1e60: a}",
    "{a: 1, <<: {a: 2}}",
    "{<<: {a: 2}, a: 1}",
    "{<<: [{a: 1}, {a: 2, b: 3}]}",
    "{<<: {a: 1}, <<: {a: 2}}",
    '{"<<": {a: 1}}',
    "[&x 1, *x, &x 2, *x]",
    "[&m {a: {b: 1}}, {<<: *m, c: 2}]",
    "\tafter-a-tab",
    "|\n    block",
    ">-\n    folded\n    text",
    "|+\n    kept\n",
]
STREAMS = [
    "---\n# nothing\n---\nnull\n--- # comment\n" + HEAD + "---\n",
    (HEAD + "spec: |\n  a\n  b").replace("\n", "\r\n"),
    HEAD + "spec: |+\n  a\n\n---\n" + config_map("b") + "...\n",
    '{"apiVersion":"v1","kind":"A","metadata":{"name":"a"}}{"apiVersion":"v1","kind":"B","metadata":{"name":"b"}}',
    '{\n\t"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}, "s": ["\\ud83d\\ude00\\/", 1.0, 1e2, 1.5, null]}',
    "{apiVersion: v1, kind: A, metadata: {name: a}}",
    "apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: a}\n- metadata: {name: b}\n",
    "apiVersion: v1\nkind: Bundle\nitems:\n- {apiVersion: v1, kind: A, metadata: {name: a}}\n",
    "apiVersion: v1\nkind: AllowList\nmetadata: {name: a}\n",
    "apiVersion: v1\nkind: List\nitems: []\n---\n" + HEAD,
]
ENCODED = [("\ufeff" + HEAD + "spec: é\n").encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")]
REFUSED = [
    *(f"{HEAD}spec: {value}\n" for value in (".inf", ".nan", "{~: a}", "{[a]: b}", "!!int a", "{<<: 1}", "&a [*a]")),
    HEAD + "spec: &a 1\n---\n" + HEAD + "spec: *a\n",
    HEAD + "  labels: {version: 1.0}\n",
    HEAD + "  annotations: {enabled: yes}\n",
    HEAD + "spec:\n\ta: 1\n",
    '[{"apiVersion":"v1","kind":"A","metadata":{"name":"a"}}]',
    "apiVersion: v1\nmetadata: {name: a}\n",
    "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: A}]}\n",
]
LOST_BY_KUBECTL = [
    ((HEAD + "spec: 1\nspec: 2\n").encode(), "DuplicateKey", 6),
    ((HEAD + "...\n" + config_map("b")).encode(), "InvalidSyntax", 6),
    ((HEAD + "spec: caf\xe9\n").encode("latin-1"), "InvalidEncoding", 5),
    ((HEAD + "---\n" + HEAD + "items: []\n").encode(), "InvalidManifest", 10),
]


def kubectl(data, tmp_path):
    """The objects that kubectl reads, or None if it refuses."""
    (tmp_path / "input.yaml").write_bytes(data)
    command = [programs() / "kubectl", "label", "--local", "-f", tmp_path / "input.yaml", "mark=1", "-o", "json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, env={"HOME": str(tmp_path)})
    if done.returncode:
        return None
    decoder = json.JSONDecoder(parse_int=lambda text: int(text) if -(2**63) <= int(text) < 2**63 else float(text))
    objects, rest = [], done.stdout.strip()
    while rest:
        found, end = decoder.raw_decode(rest)
        del found["metadata"]["labels"]
        objects.append(found)
        rest = rest[end:].strip()
    return objects


def test_scalars_and_collections_mean_what_they_mean_to_kubectl(tmp_path):
    chance = random.Random(1)
    numeric = ["".join(chance.choices("00112789_.eExXob+-", k=chance.randint(2, 6))) for _ in range(5000)]
    written = [*SCALARS.split(), *VALUES, *numeric]
    data = (HEAD + "spec:\n" + "".join(f"- v: {value}\n" for value in written)).encode()
    [theirs], [ours] = kubectl(data, tmp_path), parse_documents(data, "x")
    pairs = zip(written, ours["spec"], theirs["spec"], strict=True)
    assert [pair for pair in pairs if json.dumps(pair[1]) != json.dumps(pair[2])] == []


@pytest.mark.parametrize("data", [*map(str.encode, STREAMS), *ENCODED])
def test_streams_hold_what_they_hold_for_kubectl(data, tmp_path):
    assert parse_documents(data, "x") == kubectl(data, tmp_path)


@pytest.mark.parametrize("text", REFUSED)
def test_what_kubectl_refuses_is_a_located_error(text, tmp_path):
    assert kubectl(text.encode(), tmp_path) is None
    with pytest.raises(Refused) as refusal:
        parse_documents(text.encode(), "x")
    assert all(problem.file == "x" and problem.line and problem.column for problem in refusal.value.problems)


@pytest.mark.parametrize(("data", "reason", "line"), LOST_BY_KUBECTL)
def test_what_kubectl_silently_loses_is_a_located_error(data, reason, line, tmp_path):
    assert len(kubectl(data, tmp_path)) == 1
    with pytest.raises(Refused) as refusal:
        parse_documents(data, "x")
    assert [(problem.reason, problem.line) for problem in refusal.value.problems] == [(reason, line)]


@pytest.mark.parametrize("start", ["%YAML 1.2\n---\n", "# note\n%YAML 1.1\n---\n", "--- !!map\n", "---\n\ufeff"])
def test_unambiguous_document_starts_are_read(start):
    assert parse_documents((start + HEAD).encode(), "x") == parse_documents(HEAD.encode(), "x")


@pytest.mark.parametrize(
    "value",
    [
        "[" * 100_000 + "]" * 100_000,
        "[&a0 x, " + ", ".join(f"&a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(30)) + "]",
        "[&a0 x, " + ", ".join(f"&a{n + 1} [[[[*a{n}]]]]" for n in range(100)) + "]",
        f"[&a {'x' * 1_000_000}, {', '.join(['*a'] * 100)}]",
    ],
    ids=["nesting", "laughs", "nesting by alias", "long aliases"],
)
def test_input_past_a_limit_is_refused(value):
    with pytest.raises(Refused) as refusal:
        parse_documents(f"{HEAD}spec: {value}".encode(), "x")
    assert [(problem.reason, problem.line) for problem in refusal.value.problems] == [("LimitExceeded", 5)]


def test_half_a_surrogate_pair_is_refused():
    with pytest.raises(Refused, match="surrogate"):
        parse_documents(b'{"apiVersion":"v1","kind":"A","metadata":{"name":"\\ud83d"}}', "x")
