import pytest

from tests.released import surface


@pytest.mark.parametrize("module", surface.HEAVY)
def test_no_name_or_argument_has_gone_or_moved(module):
    surface.check_module(module)
