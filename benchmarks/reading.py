"""Reading a file, against `pd.read_csv` in the same process, and its peak memory."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from brstudy.streams.files.stream import FileStream

ROUNDS = 5
# VmHWM, unlike ru_maxrss, does not start at the parent's size.
PEAK = """
import re, sys
from pathlib import Path
from brstudy.streams.files.stream import FileStream

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024

FileStream(sys.argv[1], "state")
before = peak()
FileStream(sys.argv[2], "state")
print(peak() - before)
"""


def write_numbers(path, n_rows, n_columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, n_columns)).round(4)).add_prefix("x")
    frame = pd.concat([frame, pd.Series(rng.integers(2, size=n_rows), name="state")], axis=1)
    frame.to_csv(path, index=False)
    return str(path)


def seconds(read, *arguments):
    start = time.perf_counter()
    read(*arguments)
    return time.perf_counter() - start


def main(folder):
    for shape in ((200_000, 20), (1000, 2000)):
        path = write_numbers(folder / "numbers.csv", *shape)
        ratios = [
            seconds(FileStream, path, "state") / seconds(pd.read_csv, path) for _ in range(ROUNDS)
        ]
        print(f"{shape[0]:,} x {shape[1]:,}: {statistics.median(ratios):.1f}x pandas' time")

    small = write_numbers(folder / "small.csv", 100, 20)
    large = write_numbers(folder / "large.csv", 1_000_000, 20)
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK, small, large]))
    print(f"1,000,000 x 20: a peak of {peak / (1_000_000 * 21 * 8):.1f}x the parsed arrays")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
