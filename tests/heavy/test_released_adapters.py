import pytest

from tests.released import surface
from tests.support import reference


@pytest.mark.parametrize("module", surface.HEAVY)
def test_no_name_or_argument_has_gone_or_moved(module):
    surface.check_module(module)


@pytest.mark.parametrize("module", reference.HEAVY)
def test_the_reference_and_the_docstrings_are_complete(module):
    reference.check(module)
