from typing import NamedTuple

import pytest

from brstudy.kernels.jit import compiled
from brstudy.kernels.layers import Layers


def test_a_method_with_a_namesakes_name_and_other_parameters_is_refused():
    class Other(NamedTuple):
        size: int

        def forward(self, x, y): ...

    with pytest.raises(
        TypeError, match=r"Other.forward takes \(self, x, y\), but .*Layers.forward"
    ):
        compiled(Other)


def test_a_field_and_a_method_cannot_share_a_name():
    class WithField(NamedTuple):
        forward: int

    class WithMethod(NamedTuple):
        size: int

        def first_row(self): ...

    assert "first_row" in Layers._fields
    with pytest.raises(TypeError, match=r"WithField\.forward is a field"):
        compiled(WithField)
    with pytest.raises(TypeError, match=r"WithMethod\.first_row is a method"):
        compiled(WithMethod)
