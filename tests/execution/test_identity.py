"""A run's identity follows the user's code."""

import os

from helpers import SMALL, cli, write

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
