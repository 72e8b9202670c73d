import subprocess
import sys
from functools import partial

import pytest

from gitops.forges.connect import file_url_template, resolve_forge
from gitops.model.options import ForgeOptions
from gitops.model.problem import WrongUsage
from gitops.report.links import file_link


@pytest.mark.parametrize(
    ("flags", "remote", "expected"),
    [
        ({}, "git@github.com:a/b.git", "github https://api.github.com a/b"),
        ({}, "https://x:token@GitHub.com/a/b/", "github https://api.github.com a/b"),
        ({}, "ssh://git@ssh.github.com:443/a/b.git", "github https://api.github.com a/b"),
        ({}, "https://corp.ghe.com/a/b", "github https://api.corp.ghe.com a/b"),
        ({}, "https://github.corp.example/a/b", "github https://github.corp.example/api/v3 a/b"),
        ({}, "git@gitlab.com:a/b/c.git", "gitlab https://gitlab.com/api/v4 a/b/c"),
        ({}, "ssh://git@gitlab.example.com:2222/a/b", "gitlab https://gitlab.example.com/api/v4 a/b"),
        ({}, "https://codeberg.org/a/b.git", "gitea https://codeberg.org/api/v1 a/b"),
        ({"kind": "gitea"}, "http://git.example:3000/git/a/b.git", "gitea http://git.example:3000/git/api/v1 a/b"),
        (
            {"url": "https://h.example/gl/api/v4/"},
            "https://h.example/gl/a/b/c",
            "gitlab https://h.example/gl/api/v4 a/b/c",
        ),
        ({"kind": "github", "repo": "a/b"}, "/srv/repo.git", "github https://api.github.com a/b"),
        ({"kind": "github", "url": "http://127.0.0.1:1", "repo": "a/b"}, None, "github http://127.0.0.1:1 a/b"),
        ({"url": "https://api.github.com"}, "git@github.com-work:a/b", "github https://api.github.com a/b"),
    ],
)
def test_resolves(flags, remote, expected):
    forge = resolve_forge(ForgeOptions(**flags), remote)
    assert f"{forge.kind} {forge.url} {forge.repo}" == expected
    assert resolve_forge(forge, remote) == forge


@pytest.mark.parametrize(
    "remote", [None, "/srv/repo.git", "https://git.example/a/b", "git@github.com-work:a/b", "https://notgithub.com/a/b"]
)
def test_no_forge(remote):
    assert resolve_forge(ForgeOptions(), remote) is None


@pytest.mark.parametrize(
    ("flags", "remote", "hint"),
    [
        ({"repo": "a/b"}, None, "--forge github"),
        ({"kind": "gitea", "repo": "a/b"}, None, "--forge-url"),
        ({"kind": "gitlab"}, "git@github.com:a/b", "--forge-url"),
        ({"kind": "github"}, None, "--forge-repo"),
        ({"kind": "github", "repo": "a/.."}, None, "--forge-repo"),
        ({"kind": "github", "repo": "a/b?x=1"}, None, "--forge-repo"),
        ({"url": "git.example/api/v1"}, None, "API's base"),
        ({"url": "https://u:hunter2@git.example/api/v1"}, None, "GITOPS_TOKEN"),
        ({"app_id": "7"}, "git@github.com:a/b", "private key"),
        ({"app_id": "7", "app_key_file": "k"}, "git@gitlab.com:a/b", "only GitHub"),
    ],
)
def test_incomplete_flags(flags, remote, hint):
    with pytest.raises(WrongUsage, match=hint) as raised:
        resolve_forge(ForgeOptions(**flags), remote)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("remote", "page"),
    [
        ("git@github.com:a/b", "https://github.com/a/b/blob"),
        ("git@corp.ghe.com:a/b", "https://corp.ghe.com/a/b/blob"),
        ("git@github.corp.example:a/b", "https://github.corp.example/a/b/blob"),
        ("git@gitlab.com:a/b/c", "https://gitlab.com/a/b/c/-/blob"),
        ("git@codeberg.org:a/b", "https://codeberg.org/a/b/src/commit"),
    ],
)
def test_file_links(remote, page):
    link = partial(file_link, file_url_template(resolve_forge(ForgeOptions(), remote), "deploy"), "abc")
    assert link("a b#{c}.yaml", 3) == f"{page}/abc/deploy/a%20b%23%7Bc%7D.yaml#L3"
    assert link("../../outside", 1) is None


def test_a_client_loads_no_heavy_library_until_it_is_used():
    script = """
import sys
import gitops.forges.outbox, gitops.forges.previews
from gitops.forges.connect import ForgeOptions, connect, resolve_forge
connect(resolve_forge(ForgeOptions(), "git@github.com:a/b"), "token")
print([name for name in ("httpx", "jwt", "sqlalchemy") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
