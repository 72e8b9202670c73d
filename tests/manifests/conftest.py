from pathlib import Path

import pytest

from gitops.manifests.render import runner
from tests.manifests.support import AgeKey, Folder, serving


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def runs(programs_on_path, monkeypatch):
    """The names of the renderers that were run."""
    names, run = [], runner.run
    monkeypatch.setattr(
        runner, "run", lambda command, *rest: names.append(Path(command[0]).name) or run(command, *rest)
    )
    return names


@pytest.fixture
def server():
    with serving() as running:
        yield running


@pytest.fixture
def age(tmp_path, programs_on_path, monkeypatch):
    key = AgeKey(tmp_path / "key.txt")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("SOPS_AGE_KEY_FILE", str(key.file))
    return key
