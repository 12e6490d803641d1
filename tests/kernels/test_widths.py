"""`benchmarks/vector_widths.py` does this for every compiled learner and width, in minutes."""

import pytest
from width_digests import digests_at, digests_here

from brstudy.kernels.machine_code import target_processor

pytestmark = pytest.mark.skipif("+avx2" not in target_processor()[1], reason="it needs AVX2")


def test_br_gives_the_same_bits_at_a_narrower_vector_width():
    assert digests_at(256, ["br"]) == digests_here(["br"]) | {"strip": 64}
