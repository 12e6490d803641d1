"""Checks that the compiled learners give the same bits at every vector width.

Each width is forced in a process of its own, on numba, NumPy and OpenBLAS alike. With no arguments
it takes every compiled learner; a width's first run compiles them all. It needs AVX2.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

COMPILED = ["br", "ogd", "abr", "hbp", "iadm", "linear", "oselm", "oledrvfl", "label_history"]
_SSE = "+sse,+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt"
WIDTHS = {
    512: {},  # or whatever this processor has
    256: {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": f"{_SSE},+avx,+avx2,+fma,+bmi,+bmi2",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "OPENBLAS_CORETYPE": "Haswell",
    },
    128: {
        "NUMBA_CPU_NAME": "nehalem",
        "NUMBA_CPU_FEATURES": _SSE,
        "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
        "OPENBLAS_CORETYPE": "Nehalem",
    },
}


def digests_here(models):
    """Return a digest of the probabilities that each model predicts on a drifting stream."""
    from brstudy.config.definition import define
    from brstudy.features.pipeline import Pipeline
    from brstudy.kernels.simd import STRIP_BYTES
    from brstudy.schema import Rows
    from brstudy.streams.generators import RBF

    stream, found = RBF(n_samples=1500, concept_length=750), {"strip": STRIP_BYTES}
    X, y = stream.arrays(0)
    for name in models:
        config = define([f"model={name}"], Path.cwd()).sweeps[0].base.config
        pipeline = Pipeline.from_config(config["model"], config["features"], stream.schema, 0)
        predicted = pipeline.learn(pipeline.checked(Rows.plain(X)), y)
        found[name] = hashlib.sha256(predicted.outputs.tobytes()).hexdigest()[:12]
    return found


def digests_at(width, models):
    command = [sys.executable, __file__, "--here", *models]
    return json.loads(subprocess.check_output(command, env=os.environ | WIDTHS[width]))


def main(models):
    digests = []
    for width in WIDTHS:
        found = digests_at(width, models)
        print(width, found, flush=True)
        digests.append([found[name] for name in models])
    assert all(each == digests[0] for each in digests), "the widths give different bits"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        print(json.dumps(digests_here(sys.argv[2:])))
    else:
        main(sys.argv[1:] or COMPILED)
