"""Kills a study's coordinator at seeded random moments, and checks what a rerun makes of it."""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path

import tests_path  # noqa: F401
from killing import SEARCH, finish, kill_and_resume, tables


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    n_kills, rng = parser.parse_args().kills, random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BRSTUDY_CACHE_DIR"] = str(cache := Path(scratch, "cache"))

        def new_folder():
            for template in cache.glob("databases/*"):
                template.unlink()  # so that MLflow's migrations run, and can be hit
            return Path(tempfile.mkdtemp(dir=scratch))

        finish(SEARCH, new_folder())  # compiles
        started = time.monotonic()
        finish(SEARCH, folder := new_folder())
        duration, expected = time.monotonic() - started, tables(folder)
        for kill in range(n_kills):  # one in each equal part of the study's time
            moment = (kill + rng.random()) / n_kills * duration
            while not kill_and_resume(SEARCH, folder := new_folder(), lambda t, at=moment: t > at):
                moment *= 0.9  # the study had already ended
            assert tables(folder) == expected
            print(f"kill {kill + 1} at {moment:.2f} of {duration:.2f} s: the same tables")


if __name__ == "__main__":
    main()
