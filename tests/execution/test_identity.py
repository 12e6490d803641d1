"""A run's identity follows the user's code."""

import os
import subprocess
import sys
import textwrap

import pytest
from helpers import SMALL, cli, write

from brstudy.support.fingerprint import code_digest

GUESSER = """
    from brstudy.learners.base import RowLearner
    from guesses import GUESS

    class Guesser(RowLearner):
        def predict_one(self, x):
            return GUESS

        def learn_one(self, x, y):
            pass
"""


def test_editing_a_helper_in_another_folder_runs_the_study_again(here):
    write("guesser.py", GUESSER)
    write("conf/model/guesser.yaml", "_target_: guesser.Guesser\n")
    environment = os.environ | {"PYTHONPATH": str(here / "library")}
    for helper, n_new in [("GUESS = 0", 1), ("GUESS = 0  # a remark", 0), ("GUESS = 0 + 1", 1)]:
        write("library/guesses.py", helper)
        assert f"{n_new} new run" in cli("model=guesser", *SMALL, env=environment).stdout


def identity_with(here, package, version, *arguments):
    """With another version of a package first on the path."""
    site = here / version / "site-packages"
    write(
        site / f"{package}-{version}.dist-info/METADATA", f"Name: {package}\nVersion: {version}\n"
    )
    show = f"""
        from pathlib import Path
        from brstudy.config.definition import define
        from brstudy.execution.identity import CodeIdentity
        for model in {arguments}:
            print(CodeIdentity().of(define([model], Path.cwd()).sweeps[0].base.config))
    """
    command = [sys.executable, "-c", textwrap.dedent(show)]
    return subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(site)}).split()


def test_a_librarys_version_identifies_the_runs_that_use_it(here):
    write("boosted.py", "import lightgbm\nfrom brstudy.learners.linear import Linear\n")
    write("conf/model/boosted.yaml", "_target_: boosted.Linear\n")
    models = "model=refit", "model=boosted", "model=br"
    old, new = (identity_with(here, "lightgbm", version, *models) for version in ("4.6", "4.9"))
    assert [first == second for first, second in zip(old, new, strict=True)] == [False, False, True]


def test_a_files_digest_is_the_same_under_every_python(here):
    """Python 3.11 and 3.13 both give this one, though they print and parse the code differently."""
    source = """
        class Shown:
            def text(self, x, width):
                return f"{x['a']!r:>{width}} {'b'}" + u"é"
    """
    write("shown.py", source)
    assert code_digest("shown", [here]) == "ff8cbf41e38b77636fdc7f96"


@pytest.mark.parametrize("name", ["'pk.helper'", "'pk.' + which", "f'pk.{which}'", "which"])
def test_a_module_that_is_imported_by_a_call_counts(here, name):
    write("pk/main.py", f"import importlib\nhelper = importlib.import_module({name})\n")
    write("pk/helper.py", "A = 1")
    before = code_digest("pk.main", [here])
    write("pk/helper.py", "A = 2")
    assert code_digest("pk.main", [here]) != before
