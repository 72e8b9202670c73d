import pytest

from gitops.manifests import limits
from gitops.manifests.load import load
from gitops.model.problem import CannotRun
from gitops.source.directory import DirectorySnapshot
from tests.manifests.support import bodies, config_map, names, places
from tests.support.shared import shared


def test_objects_come_with_their_file_and_line(folder):
    loaded = folder.load(
        {
            "app/a.YML": "# note\n---\n" + config_map("a") + "---\n\n" + config_map("b"),
            "app/c.json": '{"apiVersion": "v1", "kind": "List", "items": [\n'
            '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}]}',
            "elsewhere.yaml": config_map("d"),
        },
        "app",
    )
    found = [(item.name, item.file, item.line) for item in loaded.manifests]
    assert found == [("a", "app/a.YML", 3), ("b", "app/a.YML", 9), ("c", "app/c.json", 2)]
    assert loaded.problems == loaded.skipped == ()


@pytest.mark.parametrize("path", ["nowhere", "a.yaml", "../folder"])
def test_the_path_must_be_a_directory_of_the_repository(folder, path):
    with pytest.raises(CannotRun):
        folder.load({"a.yaml": config_map("a")}, path)


def test_what_the_server_sets_is_dropped_and_spelling_leaves_the_digest_alone(folder):
    exported = config_map("a", "  uid: u\n  resourceVersion: '1'\n  creationTimestamp: null\nstatus: {a: 1}\n")
    flow = "{kind: ConfigMap, metadata: {name: 'a'}, apiVersion: v1}"
    loaded = folder.load({"a.yaml": exported, "b.yaml": flow, "c.yaml": config_map("a", "data: {}\n")})
    assert bodies(loaded)[0] == {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}
    first, second, third = (item.digest for item in loaded.manifests)
    assert first == second != third


def test_everything_else_is_skipped_with_its_reason(folder):
    loaded = folder.load(
        {
            ".gitops.yaml": "ignore: ['docs/**', '*.tmp.yaml']",
            ".hidden/a.yaml": config_map("a"),
            "README.md": "kind: of",
            "a.tmp.yaml": config_map("a"),
            "cluster.yaml": "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\nnodes: []",
            "docs/a.yaml": config_map("a"),
            "empty.yaml": "# nothing\n---\n",
            "grafana.yaml": "apiVersion: 1\ndatasources: []",
            "kubeconfig.yaml": "apiVersion: v1\nkind: Config\nclusters: []",
            "local.yaml": config_map("a", "  annotations: {config.kubernetes.io/local-config: 'true'}"),
            "patch.json": '[{"op": "remove", "path": "/a"}]',
            "values.yaml": "kind: DaemonSet\nversion: 2\nreplicas: 1\nreplicas: 2",
        }
    )
    assert loaded.manifests == loaded.problems == ()
    assert dict(loaded.skipped) == {
        ".hidden": "a dot-file",
        "README.md": "not YAML or JSON",
        "a.tmp.yaml": "ignored by the settings",
        "cluster.yaml": "tool configuration",
        "docs": "ignored by the settings",
        "empty.yaml": "empty",
        "grafana.yaml": "not a manifest",
        "kubeconfig.yaml": "tool configuration",
        "local.yaml": "tool configuration",
        "patch.json": "not a manifest",
        "values.yaml": "not a manifest",
    }


@pytest.mark.parametrize(
    ("text", "reason", "line", "words"),
    [
        (config_map("a", "data:\n\tk: v\n"), "InvalidSyntax", 6, "tab"),
        (config_map("a", "data:\n  k: 'open\n  l: v\n"), "InvalidSyntax", 6, "quoted scalar"),
        (config_map("a", "<<<<<<< HEAD\ndata: {}\n=======\n>>>>>>> other\n"), "MergeConflict", 5, "conflict"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 1\n", "LfsPointer", 1, "LFS"),
        (config_map("a").replace("apiVersion", "apiversion"), "InvalidManifest", 1, 'did you mean "apiVersion"'),
        (config_map("a").replace("kind", "kidn"), "InvalidManifest", 2, 'did you mean "kind"'),
        (config_map("a").replace("metadata", "metdata"), "InvalidManifest", 3, 'did you mean "metadata"'),
        (config_map("a").replace("name", "Name"), "InvalidManifest", 4, 'did you mean "name"'),
        ("kind: ConfigMap\nmetadata: {name: a}", "InvalidManifest", 1, "apiVersion: Required"),
        ("apiVersion: apps/v1\nkind: Deployment\nspec: {}", "InvalidManifest", 1, "metadata: Required"),
        (config_map("123"), "InvalidManifest", 4, "quotes"),
        (config_map("a", "  namespace: no\n"), "InvalidManifest", 5, "boolean"),
        (config_map("a").replace("name", "generateName"), "InvalidManifest", 4, "only a hook"),
        (config_map("a", "  name: b\n"), "DuplicateKey", 5, "line 4"),
        ("```yaml\n" + config_map("a") + "```\n", "InvalidSyntax", 1, "Markdown"),
        (config_map("a").replace("kind: ", "kind:\u00a0"), "InvalidSyntax", 2, "no-break"),
        (config_map("@a"), "InvalidSyntax", 4, "quotes"),
        (config_map("a").encode("utf-16-le"), "InvalidEncoding", 1, "UTF-16"),
        ('{\n  "apiVersion": "v1"\n  "kind": "A"\n}', "InvalidSyntax", 3, "','"),
    ],
)
def test_a_broken_file_is_a_located_error_and_the_others_load(folder, text, reason, line, words):
    loaded = folder.load({"bad.yaml": text, "good.yaml": config_map("good")})
    assert names(loaded) == ["good"]
    assert places(loaded.problems) == [("error", reason, "bad.yaml", line)]
    assert words in loaded.problems[0].message


def test_a_broken_document_spoils_no_other(folder):
    loaded = folder.load({"a.yaml": "---\n".join([config_map("a"), config_map("b", "data: [\n"), config_map("c")])})
    assert names(loaded) == ["a", "c"]
    assert places(loaded.problems) == [("error", "InvalidSyntax", "a.yaml", 10)]


def test_a_duplicate_key_fails_only_its_object(folder):
    items = "- {metadata: {name: a}}\n- metadata: {name: b}\n  data:\n    k: a\n    k: b\n"
    loaded = folder.load({"a.yaml": f"apiVersion: v1\nkind: ConfigMapList\nitems:\n{items}"})
    first, second = loaded.manifests
    assert loaded.problems == first.problems == ()
    assert [(problem.field, problem.line, problem.column) for problem in second.problems] == [("data.k", 8, 5)]


def test_a_missing_or_stray_separator_is_an_error(folder):
    loaded = folder.load({"a.yaml": config_map("a") + config_map("b"), "c.yaml": config_map("c", "---\ndata: {}\n")})
    assert "`---` missing" in loaded.problems[0].message
    assert places(loaded.problems)[-1] == ("error", "InvalidManifest", "c.yaml", 6)


def test_a_merge_that_overrides_is_a_warning(folder):
    [manifest] = folder.load({"a.yaml": config_map("a", "data: {k: a, <<: {k: b}}")}).manifests
    assert places(manifest.problems) == [("warning", "MergeOverrides", "a.yaml", 5)]


@pytest.mark.parametrize(("text", "fresh"), [("a: [", ["warning"]), ("a: b", []), ("apiVersion: x/v1\nkind: X", [])])
def test_a_file_that_held_objects_is_held_to_more(folder, text, fresh):
    assert [problem.severity for problem in folder.load({"a.yaml": text}).problems] == fresh
    assert [problem.severity for problem in folder.load(supplied=["a.yaml"]).problems] == ["error"]


def test_emptying_a_file_is_no_error(folder):
    assert folder.load({"a.yaml": "# kind: ConfigMap\n"}, supplied=["a.yaml", "deleted.yaml"]).problems == ()


def test_a_kind_that_the_repository_defines_needs_metadata(folder):
    crd = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: a}\n"
    spec = "spec: {group: example.com, names: {kind: Thing}}"
    loaded = folder.load({"crd.yaml": crd + spec, "a.yaml": "apiVersion: example.com/v1\nkind: Thing\n"})
    assert places(loaded.problems) == [("error", "InvalidManifest", "a.yaml", 1)]


def test_a_hook_may_have_a_generated_name(folder):
    metadata = "{generateName: migrate-, annotations: {argocd.argoproj.io/hook: PreSync, other: a}}"
    [hook] = folder.load({"a.yaml": f"apiVersion: batch/v1\nkind: Job\nmetadata: {metadata}"}).manifests
    assert (hook.name, hook.directives) == ("migrate-", {"argocd.argoproj.io/hook": "PreSync"})
    assert "name" not in hook.document.body()["metadata"]


def test_symlinks_are_followed_inside_the_repository_only(folder):
    folder.write({"app/a.yaml": config_map("a"), "common/b.yaml": config_map("b")})
    (folder.path.parent / "outside.yaml").write_text(config_map("outside"))
    links = {
        "common": "../common",
        "again.yaml": "a.yaml",
        "up": "..",
        "out.yaml": "../../outside.yaml",
        "gone.yaml": "nothing",
        "loop.yaml": "loop.yaml",
        "stray": "/nonexistent",
        "notes.txt": "/nonexistent",
        "was-a-directory": "/nonexistent",
    }
    for name, target in links.items():
        (folder.path / "app" / name).symlink_to(target)
    loaded = folder.load(path="app", supplied=["app/was-a-directory/c.yaml"])
    assert [item.file for item in loaded.manifests] == ["app/a.yaml", "app/common/b.yaml"]
    assert {problem.file: problem.severity for problem in loaded.problems} == {
        **dict.fromkeys(["app/gone.yaml", "app/loop.yaml", "app/out.yaml", "app/was-a-directory"], "error"),
        "app/stray": "warning",
    }


def test_a_missing_submodule_is_an_error_unless_ignored(folder):
    (folder.path / "vendor").mkdir()

    def problems():
        return load(DirectorySnapshot(folder.path, missing_submodules=["vendor"]), "", cache=folder.cache).problems

    assert places(problems()) == [("error", "MissingSubmodule", "vendor", 1)]
    folder.write({".gitops.yaml": "ignore: [vendor/]"})
    assert problems() == ()


def test_a_file_past_the_limit_is_refused_unread(folder):
    with (folder.path / "huge.yaml").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    assert places(folder.load().problems) == [("error", "LimitExceeded", "huge.yaml", 1)]


def test_sourceignore_is_honoured_as_flux_does(folder):
    files = ["top.yaml", "apps/a.yaml", "apps/skip.yaml", "apps/deep/b.yaml", "clusters/prod/c.yaml", "clusters/d.yaml"]
    folder.write({file: config_map(file) for file in files})
    folder.write({".sourceignore": "# all\r\n/*\r\n!/apps/\r\n!/clusters/prod/\r\n", "apps/.sourceignore": "skip.yaml"})
    assert names(folder.load()) == ["apps/a.yaml", "apps/deep/b.yaml", "clusters/prod/c.yaml"]
    assert names(folder.load(path="clusters")) == ["clusters/prod/c.yaml"]


def test_upstream_samples_load_without_a_false_alarm(tmp_path):
    root = shared("upstream")
    loaded = load(DirectorySnapshot(root), "", cache=tmp_path)
    assert loaded.problems == ()
    assert not any(item.problems for item in loaded.manifests)
    assert {item.file for item in loaded.manifests} == {str(file.relative_to(root)) for file in root.rglob("*.yaml")}
