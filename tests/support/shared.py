"""Test data that is kept beside the checkout, not in it."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def shared(path):
    if not (SHARED / path).exists():
        pytest.skip(f"../shared/{path} is not there", allow_module_level=True)
    return SHARED / path
