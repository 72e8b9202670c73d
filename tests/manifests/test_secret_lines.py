import pytest

from tests.manifests.support import config_map, secret

HEAD = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\n"
HOOK = "apiVersion: example.com/v1\nkind: Hook\nmetadata:\n  name: a\nspec:\n"


def shown(loaded, name, text):
    return [line for n, line in enumerate(text.split("\n"), 1) if not any(n in r for r in loaded.secret_lines[name])]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", secret("a", "hunter2")),
        ("a.yaml", HEAD + "data:\n  k: |\n    hunter2\n    hunter2\n  # old: hunter2\ntype: Opaque\n"),
        ("a.yaml", HEAD + "data: {k:\n  hunter2}\n"),
        ("a.yaml", HEAD + "stringdata:\n  k: hunter2\n"),
        ("a.yaml", HEAD + "data:\n  k: hunter2\ndata:\n  k: b\n"),
        ("a.yaml", HEAD.replace("Secret", "Secert") + "data:\n  k: hunter2\n"),
        ("a.yaml", HEAD.replace("kind", "knd") + "data:\n  k: hunter2\n"),
        ("a.yaml", HEAD + "---\ndata:\n  k: hunter2\n"),
        ("a.yaml", HEAD + "  labels:\n    a: &p hunter2\n    b: &m {k: hunter2}\ndata:\n  <<: *m\n  l: *p\n"),
        ("a.yaml", HEAD + "  annotations:\n    kubectl.kubernetes.io/last-applied-configuration: hunter2\n"),
        ("a.yaml", HEAD + "data:\n  k: 'hunter2\n"),
        ("a.yaml", HEAD + "data:\n  k: *hunter2\n"),
        ("a.yaml", HEAD + "data:\n  k: !!int hunter2\n"),
        ("a.yaml", HEAD + "<<<<<<< HEAD\ndata: {k: hunter2}\n"),
        ("a.yaml", HEAD + '  labels: {a: "\u2028\u2028\u2028"}\ndata: {k: hunter2}\n'),
        ("a.yaml", "apiVersion: v1\nkind: SecretList\nitems:\n- metadata: {name: a}\n  data: {k: hunter2}\n"),
        ("a.yaml", HOOK + "  templates:\n  - kind: Secret\n    data:\n      k: hunter2\n"),
        ("a.yaml", HOOK + "  template: |\n    kind: Secret\n    data:\n      k: hunter2\n"),
        ("a.yaml", HOOK + "  chart: a\n  values:\n    k: hunter2\n"),
        ("a.yaml", HOOK + "  url: https://me:hunter2@example.com/\n"),
        ("a.json", '{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"},\n"data": {\n"k":\n"hunter2"}}'),
        ("a.yaml", HOOK + "  templates:\n  - kind: Secert\n    data:\n      k: hunter2\n"),
        ("values.yaml", "k: hunter2\n"),
        (".x/a.env", "k=hunter2\n"),
        (".x/kustomization.yaml", "secretGenerator:\n- name: a\n  literals:\n  - k=hunter2\n"),
        (".x/kustomization.yaml", "patches:\n- patch: |\n    - {op: add, path: /data/k, value: hunter2}\n"),
    ],
)
def test_no_secret_value_is_left_to_show_to_quote_or_to_cache(folder, name, text):
    loaded = folder.load({name: text})
    assert not any("hunter2" in line for line in shown(loaded, name, text))
    assert "hunter2" not in repr([loaded.problems, [item.problems for item in loaded.manifests]])
    assert "Secret" not in text or b"hunter2" not in folder.cached_bytes()


def test_the_rest_of_the_file_is_shown(folder):
    after = "type: Opaque\n---\n" + config_map("b", "data:\n  k: v\nref:\n  kind: Secret\n  name: a\n")
    text = secret("a", "hunter2") + after
    assert shown(folder.load({"a.yaml": text}), "a.yaml", text) == (HEAD + after).split("\n")
