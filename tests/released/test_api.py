"""No name, argument or flag of a release has gone or moved."""

import pytest

import tbwriter
from tests.released import surface


@pytest.mark.parametrize("module", surface.LIGHT)
def test_names_and_arguments(module):
    surface.check_module(module)


@pytest.mark.parametrize("command", surface.COMMANDS)
def test_flags(command):
    assert set(surface.released()["commands"][command]) <= set(surface.flags_of(command))


@pytest.mark.parametrize(
    "changed",
    [
        lambda path, *, tags=None, purge="marked", on_damage="warn": None,
        lambda path, tags=None, *, purge="never", on_damage="warn": None,
        lambda path, tags=None, *, purge="marked": None,
        lambda path, tags=None, *, purge="marked", on_damage="warn", needed: None,
    ],
)
def test_the_guard_notices_a_break(monkeypatch, changed):
    monkeypatch.setattr(tbwriter, "read_tb", changed)
    with pytest.raises(AssertionError, match="read_tb"):
        surface.check_module("tbwriter")
