"""Commits signed by Git itself, checked by the real ssh-keygen and gpg."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pygit2
import pytest

from gitops.model.problem import WrongUsage
from tests.source.servers import cause, new_ssh_key


@pytest.fixture
def verify(repo, source, tmp_path, programs_on_path):
    def check(sha, signers):
        (tmp_path / "signers").write_text(signers, newline="")
        problem = source(repo).verify(sha, tmp_path / "signers")
        return problem and f"{problem.reason}: {problem.message}"

    return check


def signed(repo, form, key):
    repo.git("-c", f"gpg.format={form}", "commit", "--allow-empty", f"-S{key}", "-m", "Original")
    return repo.git("rev-parse", "HEAD")


def tampered(repo, sha):
    odb = pygit2.Repository(repo.path).odb
    kind, content = odb.read(sha)
    return str(odb.write(kind, content.replace(b"Original", b"Tampered")))


def test_ssh(repo, verify, tmp_path):
    key, other = new_ssh_key(tmp_path / "key"), new_ssh_key(tmp_path / "other")
    sha = signed(repo, "ssh", tmp_path / "key")
    for signers in (key, f"\ufeff# team\r\n{other.strip()}\r\n{key.strip()}", f'a@x,b@x namespaces="git" {key}'):
        assert verify(sha, signers) is None
    assert "UntrustedSigner" in verify(sha, other) and "SHA256:" in verify(sha, other)
    assert "has expired" in verify(sha, f'a@x valid-before="20200101" {key}')
    assert "not an allowed signer" in verify(sha, f'a@x namespaces="file" {key}')
    assert "does not match" in verify(tampered(repo, sha), key)
    assert verify(repo.commit(), key).startswith("UnsignedCommit")


@pytest.fixture
def gpg(monkeypatch):
    if not shutil.which("gpg"):
        pytest.skip("gpg is not installed")

    def run(*arguments):
        command = ["gpg", "--batch", "--passphrase", "", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    with tempfile.TemporaryDirectory() as run.home:  # short, for the agent's socket
        monkeypatch.setenv("GNUPGHOME", run.home)
        yield run
        subprocess.run(["gpgconf", "--kill", "gpg-agent"], check=True)


def test_openpgp(repo, verify, gpg, tmp_path):
    gpg("--quick-generate-key", "a@example.com", "ed25519")
    (revocation,) = Path(gpg.home).glob("openpgp-revocs.d/*")
    gpg("--quick-generate-key", "b@example.com", "ed25519")
    key, other = (gpg("--armor", "--export", f"{name}@example.com") for name in "ab")
    sha, ssh_key = signed(repo, "openpgp", "a@example.com"), new_ssh_key(tmp_path / "key")
    assert verify(sha, other + ssh_key + key) is None
    assert "not an allowed signer" in verify(sha, other)  # though the user's own keyring has the key
    assert "no OpenPGP key" in verify(sha, ssh_key)
    assert "does not match" in verify(tampered(repo, sha), key)
    assert "revoked" in verify(sha, key + revocation.read_text().partition(":-----BEGIN")[2].join(["-----BEGIN", ""]))


def test_an_expired_openpgp_key(repo, verify, gpg):
    (Path(gpg.home) / "gpg.conf").write_text("faked-system-time 20200101T000000!\n")
    gpg("--quick-generate-key", "a@example.com", "ed25519", "sign", "1d")
    assert "has expired" in verify(signed(repo, "openpgp", "a@example.com"), gpg("--armor", "--export"))


def test_an_unusable_file_or_a_missing_program(repo, source, verify, tmp_path, monkeypatch):
    key = new_ssh_key(tmp_path / "key")
    sha = signed(repo, "ssh", tmp_path / "key")
    for text, expected in {"": "no keys", f"{key}oops": "line 2", (tmp_path / "key").read_text(): "private"}.items():
        with pytest.raises(WrongUsage, match=expected):
            verify(sha, text)
    with pytest.raises(WrongUsage, match="No such file"):
        source(repo).verify(sha, tmp_path / "typo")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "needs ssh-keygen" in cause(lambda: verify(sha, key))
