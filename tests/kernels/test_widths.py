"""`benchmarks/vector_widths.py` does this for every compiled learner, which takes minutes."""

import pytest
import vector_widths

from brstudy.kernels.machine_code import target_processor

pytestmark = pytest.mark.skipif("+avx2" not in target_processor()[1], reason="it needs AVX2")


@pytest.mark.parametrize("width", [256, 128])
def test_br_gives_the_same_bits_at_a_narrower_vector_width(width):
    own, narrow = vector_widths.digests_here(["br"]), vector_widths.digests_at(width, ["br"])
    assert narrow == own | {"strip": 64}
