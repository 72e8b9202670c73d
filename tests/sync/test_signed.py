"""`--verify-signers`, from the commit to its status."""

from tests.source.servers import new_ssh_key
from tests.support.samples import config_map


def test_an_unsigned_commit_fails_while_the_last_verified_one_heals(repo, gitops, tmp_path, programs_on_path):
    (tmp_path / "signers").write_text(new_ssh_key(tmp_path / "key"))

    def sync(*flags, code):
        return gitops.sync(repo, "--verify-signers", tmp_path / "signers", *flags, code=code)

    def sign():
        repo.git("-c", "gpg.format=ssh", "commit", "--allow-empty", f"-S{tmp_path / 'key'}", "-m", "Approve")

    repo.commit({"a.yaml": config_map("a")})
    assert sync(code=1).summary() == {}
    sign()
    assert sync(code=0).summary() == {"ConfigMap/a": ("create", "synced")}

    unsigned = repo.commit({"a.yaml": None, "b.yaml": config_map("b")})
    gitops.live("delete", "cm", "a")
    for report in (sync("--dry-run", code=1), sync(code=1)):
        assert (report["revision"]["sha"], report.summary()) == (unsigned, {"ConfigMap/a": ("create", "synced")})
        [status] = report["commit_statuses"]
        assert (status["state"], "is not signed" in status["description"]) == ("failure", True)

    sign()
    repo.write({"uncommitted.yaml": config_map("uncommitted")})
    assert sync(code=0).summary() == {"ConfigMap/a": ("delete", "synced"), "ConfigMap/b": ("create", "synced")}
