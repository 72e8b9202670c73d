"""What the operator gives, right and wrong, against servers that quote it back."""

import contextlib
import json
import socketserver

import pytest

from tests.secrets.search import CREDENTIAL, VALUE, cells_of, credential, encoded, files_under, leaks, value
from tests.source.servers import git_over_http
from tests.support import postgres, samples
from tests.support.clusters import kubeconfig_for
from tests.support.fake_forges import FakeServer, refusal
from tests.support.processes import http_server

MARK = credential("given")


@pytest.fixture
def dead():
    """The address of a server of ours that hangs up on everyone."""
    with http_server(socketserver.BaseRequestHandler) as url:
        yield url.removeprefix("http://")


@pytest.fixture(autouse=True)
def _one_object(repo):
    repo.commit({"a.yaml": samples.config_map("a")})


def assert_nothing_leaked(witness):
    state = witness.gitops.state
    stored = [*cells_of(state), *files_under(state.parent)] if not isinstance(state, str) and state.exists() else []
    found = leaks([*witness.everything(), *stored])
    assert not found, "\n".join(found)


@pytest.mark.parametrize("lead", ["", "a", "ab"])
def test_the_search_sees_through_disguises(lead):
    text = lead + value("x")
    for form in (text, text.upper(), encoded(text), text.encode().hex(), " ".join(map(str, text.encode()))):
        assert leaks([("here", f"before {form} after")]), form
    assert not leaks([("here", text)], [CREDENTIAL])


def test_the_search_looks_inside_stored_reports(gitops, repo):
    repo.commit({"a.yaml": samples.config_map("a", value("no secret"))})
    gitops.sync(repo, code=0)
    assert leaks((cell for cell in cells_of(gitops.state) if cell[0] == "the table runs"), [VALUE])


def test_a_password_in_the_remotes_url(witness, tmp_path, dead):
    with git_over_http(tmp_path) as git:
        git.token, host = MARK, git.url.removeprefix("http://")
        assert witness("sync", f"http://me:{MARK}@{host}/repo", *witness.forge.flags).code == 0
        witness.read_results()
        wrong = [f"http://me:{MARK}x@{host}/repo", f"http://{MARK}x@{host}/repo", f"http://me:{MARK}@{host}/missing"]
        wrong += [f"http://me:{MARK}@{dead}/repo", f"http://me:{MARK}/@{dead}/repo", f"http://{dead}/a?token={MARK}"]
        wrong += [f"ftp://me:{MARK}@{dead}/repo", f"ssh://me:{MARK}@{dead}/repo", f"me:{MARK}@{dead}:repo"]
        wrong += [f"http://me:{MARK} x@{dead}/repo", f"http:/me:{MARK}@{dead}/repo", f"me:{MARK}@{dead}/repo"]
        for url in wrong:
            assert witness("sync", url).code in (2, 3)
            assert witness("sync", url, "--env", "other", "-o", "json").code in (2, 3)
        git.intercept = lambda handler: handler.answer(500, {}, str(handler.headers).encode())
        witness.sync_in_every_format(f"http://me:{MARK}@{host}/repo")
    assert_nothing_leaked(witness)


def test_a_password_in_a_checkouts_origin_or_a_submodule(witness, repo, dead):
    repo.git("remote", "add", "origin", f"http://me:{MARK}@{dead}/acme/platform.git")
    repo.write({".gitmodules": f'[submodule "sub"]\npath = sub\nurl = http://me:{MARK}@{dead}/sub.git\n'})
    repo.git("add", ".")
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},sub")
    repo.git("commit", "--quiet", "--message", "Add a submodule")
    witness.sync_in_every_format(repo, "--ref", "main", "--forge", "gitea")
    witness.read_results()
    assert_nothing_leaked(witness)


def test_a_forge_that_quotes_the_token(witness, repo, dead):
    forge = witness.forge
    for code in (401, 422, 500):
        forge.outage = refusal(code, f"no such token: {forge.token}")
        repo.commit()
        assert "no such token" in witness("sync", repo, *forge.flags).out
        witness("sync", repo, "--dry-run", "--pr", "1")
        witness.read_results()
    for url in (f"http://me:{MARK}@{dead}", f"http://{dead}/?private_token={MARK}", f"me:{MARK}@{dead}"):
        witness("sync", repo, *forge.flags, "--forge-url", url, "--env", "other")
    witness.variables["GITOPS_TOKEN"] = f"{MARK}\nsecond line é"
    repo.commit()
    witness("sync", repo)
    assert_nothing_leaked(witness)


@pytest.fixture
def database(monkeypatch):
    monkeypatch.setattr(postgres, "PASSWORD", MARK)
    with postgres.Postgres() as server:
        yield server.new_database()


def test_a_password_in_the_stores_url(database, witness, repo, dead):
    with contextlib.chdir(witness.scratch):  # what is no URL is a file's name
        good = witness.gitops.state = database
        assert witness("sync", repo).code == 0
        witness.read_results()
        witness.seen += cells_of(good)
        wrong = [good.replace(MARK, f"{MARK}{tail}") for tail in ("x", "@x", "/x", "%zz", "?x")]
        wrong += [f"{good}x", f"{good}?nonsense=1", good.replace("postgresql", "mysql"), good.replace("://", ":/")]
        wrong += [f"postgresql://me:{MARK}@{dead}/a", f"postgresql://{dead}/a?password={MARK}"]
        for witness.gitops.state in (*wrong, f"dbname=a password={MARK}"):
            assert witness("status").code == 3
            assert witness("sync", repo, "-o", "json").code == 3, witness.gitops.state
    assert_nothing_leaked(witness)


def test_credentials_in_a_kubeconfig(witness, repo, tmp_path, dead):
    file = tmp_path / "kubeconfig"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "echo", "args": [f'{{"status": {MARK}']}
    users = [{"token": MARK}, {"token": f"{MARK}\nx"}, {"token": [MARK]}, {"exec": plugin}]
    users += [{"client-certificate-data": encoded(MARK), "client-key-data": MARK}]
    with FakeServer() as server:
        server.answer = lambda request: refusal(403, f"{request.headers.get('authorization')} is not welcome")
        for user in users:
            assert witness("sync", repo, "--kubeconfig", kubeconfig_for(file, server.url, user)).code in (2, 3)
    assert witness("sync", repo, "--kubeconfig", kubeconfig_for(file, f"http://me:{MARK}@{dead}")).code in (2, 3)
    for text in (f'users:\n- user: {{token: "{MARK}', f"users:\n- user:\n\ttoken: {MARK}", json.dumps(MARK)):
        file.write_text(text)
        assert witness("sync", repo, "--kubeconfig", file).code == 2
    assert_nothing_leaked(witness)


@pytest.mark.parametrize(
    "setting",
    ["token: @", "token: {value: @}", "token: [@]", 'token: "@', "notifyUrl: http://a.invalid/@", "tokn: @", "token:@"],
)
def test_a_credential_written_into_the_services_configuration(witness, tmp_path, setting):
    file = tmp_path / "config.yaml"
    file.write_text(f"environments:\n  a:\n    repo: repo\n    {setting.replace('@', MARK)}\n")
    done = witness.gitops.process("run", "--config", file)
    assert done.code == 2
    assert not leaks([("gitops run", done.out + done.err)])
