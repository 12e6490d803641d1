"""Do the compiled learners give the same bits at every vector width?

With no arguments it takes every compiled learner; a width's first run compiles them all.
"""

import sys

import tests_path  # noqa: F401
from width_digests import WIDTHS, digests_at

COMPILED = ["br", "ogd", "abr", "hbp", "iadm", "linear", "oselm", "oledrvfl", "label_history"]

if __name__ == "__main__":
    for width in WIDTHS:
        print(width, digests_at(width, sys.argv[1:] or COMPILED), flush=True)
