import tempfile

import pytest

from tests.manifests.support import AgeKey
from tests.secrets.witness import Witness
from tests.support.fake_forges import FakeGitHub


@pytest.fixture
def age(tmp_path, programs_on_path, monkeypatch):
    key = AgeKey(tmp_path / "key.txt")
    monkeypatch.setenv("SOPS_AGE_KEY_FILE", str(key.file))
    return key


@pytest.fixture
def witness(gitops, tmp_path, monkeypatch):
    scratch = tmp_path / "temporary"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with FakeGitHub() as forge:
        yield Witness(gitops, forge, scratch)
