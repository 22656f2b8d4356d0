"""Tests against the real frameworks. `.ci/run` installs them; see tests/heavy/requirements.txt."""

import os

import pytest

os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ["HF_HUB_OFFLINE"] = "1"


def pytest_collection_modifyitems(items):
    # The frameworks warn about themselves, so only our own warnings stay errors.
    for item in items:
        if "heavy" in item.path.parts:
            item.add_marker(pytest.mark.filterwarnings("default", "error:::tests"))
