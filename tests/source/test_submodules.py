import pytest

from gitops.source.gitmodules import Submodule, parse_gitmodules
from tests.source.servers import git_over_http
from tests.support.repository import Repository


@pytest.fixture
def library(tmp_path):
    library = Repository(tmp_path / "library")
    library.pinned = library.commit({"a": "pinned", ".gitignore": "*.log"})
    library.commit({"a": "later"})
    return library


def pin(repo, url, sha):
    repo.write({".gitmodules": f'[submodule "lib"]\n path = vendor/lib\n url = {url}\n', "own": "own"})
    (repo.path / "vendor" / "lib").mkdir(parents=True, exist_ok=True)
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{sha},vendor/lib")
    repo.commit()


def why_missing(snapshot):
    _, entry = snapshot.resolve("vendor/lib")
    assert entry.kind == "missing-submodule"
    assert snapshot.entries("vendor")["lib"] == entry
    with pytest.raises(OSError, match="submodule is missing"):
        snapshot.read("vendor/lib/a")
    return entry.detail


def test_a_relative_url_is_followed_lazily_with_the_token(repo, library, source, server):
    pin(repo, "../library", library.pinned)
    server.token = "token"
    snapshot = source(f"{server.url}/repo", token="token").at(None)
    server.requests.clear()
    assert snapshot.entries("vendor")["lib"].kind == "directory"
    assert server.requests == []
    assert snapshot.read("vendor/lib/a") == b"pinned"
    assert snapshot.read("vendor/lib/../../own") == b"own"


def test_another_host_is_guarded_and_gets_no_token(repo, library, source, server, tmp_path):
    url = f"{server.url}/repo"
    with git_over_http(tmp_path) as other:
        pin(repo, f"{other.url}/library", library.pinned)
        assert "--allow-host 127.0.0.1" in why_missing(source(url, token="token").at(None))
        assert other.requests == []
        other.token = "token"
        assert "no token for this host" in why_missing(source(url, token="token", allow_hosts=["127.0.0.1"]).at(None))
        other.token = None
        assert source(url, token="token", allow_hosts=["127.0.0.1"]).at(None).read("vendor/lib/a") == b"pinned"
    assert {login for _, login in other.requests} == {""}


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_only_a_local_parent_may_name_a_local_path(repo, library, source, server, scheme):
    pin(repo, f"{scheme}{library}", library.pinned)
    assert source(repo).at(None).read("vendor/lib/a") == b"pinned"
    assert "path on this machine" in why_missing(source(f"{server.url}/repo").at(None))


@pytest.mark.parametrize(
    ("url", "expected"),
    [("../library", "was it pushed?"), ("../nothing", "not a Git"), ("ext::x", "not one"), ("", "no URL")],
)
def test_a_submodule_that_cannot_be_had(repo, library, source, url, expected):
    pin(repo, url, "1" * 40)
    assert expected in why_missing(source(repo).at(None))


def test_an_untrusted_pull_request_cannot_add_a_submodule(repo, library, source, server):
    repo.commit()
    repo.git("switch", "--detach")
    pin(repo, "../library", library.pinned)
    repo.git("update-ref", "refs/pull/1/head", "HEAD")
    remote = source(f"{server.url}/repo")
    assert "no URL" in why_missing(remote.merged("main", "refs/pull/1/head", untrusted=True))
    assert remote.merged("main", "refs/pull/1/head").read("vendor/lib/a") == b"pinned"


def test_in_a_checkout(repo, library, source):
    pin(repo, "../library", library.pinned)
    assert "git submodule update" in why_missing(source(repo).on_disk())
    repo.git("-c", "protocol.file.allow=always", "submodule", "update", "--init")
    library.path.rename(library.path.with_name("gone"))
    assert source(repo).at(None).read("vendor/lib/a") == b"pinned"

    repo.write({"vendor/lib/debug.log": ""})
    snapshot = source(repo).on_disk()
    assert (list(snapshot.entries("vendor/lib")), snapshot.revision.dirty) == ([".gitignore", "a"], False)
    repo.write({"vendor/lib/a": "edited"})
    assert source(repo).on_disk().revision.dirty


def test_gitmodules_as_people_write_it():
    text = '\ufeff[Submodule "a b"]\r\n\tPath = "x #y/" ; note\r\n\turl=../u # note\r\n[include]\r\npath = /other\r\n'
    assert parse_gitmodules(text.encode()) == {"x #y": Submodule("a b", "../u")}
