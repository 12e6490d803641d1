"""Reading a file with all its checks, against `pd.read_csv`, and its peak memory.

Each reading is the first in a fresh process, as a user's is. Imports are not timed.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

ROUNDS = 7
TIMED = """
import sys, time
import pandas as pd
from brstudy.streams.files.stream import FileStream

start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
OURS, PANDAS = "FileStream(sys.argv[1], 'state').leaks()", "pd.read_csv(sys.argv[1])"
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


def numbers(n_rows, n_columns):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, n_columns)).round(4)).add_prefix("x")
    return pd.concat([frame, pd.Series(rng.integers(2, size=n_rows), name="state")], axis=1)


def events(n_rows):
    """A clock, an id, small and large categories, counts and measurements."""
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.integers(30 * n_rows, size=n_rows))
    columns = {
        "at": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"),
        "order": [f"A{number:x}" for number in rng.permutation(n_rows)],
        "site": rng.choice(["north", "south", "west"], n_rows),
        "customer": [f"c{number}" for number in rng.integers(5000, size=n_rows)],
        "items": rng.poisson(3, n_rows),
        "cents": rng.integers(100, 50_000, n_rows),
    }
    return pd.concat([pd.DataFrame(columns), numbers(n_rows, 4)], axis=1)


def written(frame, path):
    frame.to_csv(path, index=False)
    return str(path)


def seconds(statement, path):
    return float(subprocess.check_output([sys.executable, "-c", TIMED.format(statement), path]))


def main(folder):
    tables = {
        "200,000 x 20 numbers": numbers(200_000, 20),
        "1,000 x 2,000 numbers": numbers(1000, 2000),
        "300,000 events": events(300_000),
        "5,000 events": events(5000),
    }
    for name, frame in tables.items():
        path = written(frame, folder / "table.csv")
        pairs = [(seconds(OURS, path), seconds(PANDAS, path)) for _ in range(ROUNDS)]
        ratio = statistics.median(ours / pandas for ours, pandas in pairs)
        print(f"{name}: {ratio:.1f}x pandas' time, {min(pairs)[0]:.2f} s")

    small = written(numbers(100, 20), folder / "small.csv")
    large = written(numbers(1_000_000, 20), folder / "large.csv")
    peak = int(subprocess.check_output([sys.executable, "-c", PEAK, small, large]))
    print(f"1,000,000 x 20: a peak of {peak / (1_000_000 * 21 * 8):.1f}x the parsed arrays")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
