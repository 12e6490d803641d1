"""What a verdict says of the rivals that the winner does not clearly beat."""

from collections.abc import Iterable

from brstudy.analysis.statistics import DIGITS
from brstudy.evaluation.metrics import Part, merit
from brstudy.reports.findings.answer import Caution, Tie
from brstudy.reports.findings.leaderboards import Leaderboard
from brstudy.reports.findings.rivalry import Standing, against_winner, rivals_with
from brstudy.reports.findings.wording import margin_in_words
from brstudy.study.manifest import Pick
from brstudy.support.command_line import setting
from brstudy.support.words import listed

MOST_NAMED = 4


def tie_findings(board: Leaderboard, with_baselines: bool) -> list[str]:
    """Name the entrants that the reported samples cannot tell from the winner."""
    tied = rivals_with(board, Standing.TIE)
    if not with_baselines:
        tied = [trial for trial in tied if board.study.trials[trial].reads_features]
    if not tied:
        return []
    winner = board.label(board.ranked[0])
    rivals = _named(board, tied)
    return [Tie(f"A tie: these samples cannot tell {winner} from {rivals}. {why_taken(board)}")]


def behind_warnings(board: Leaderboard, with_reason: bool) -> list[str]:
    """Warn if the winner is clearly behind any entrant on the reported samples."""
    ahead = rivals_with(board, Standing.AHEAD)
    if not ahead:
        return []
    study, best = board.study, ahead[0]
    size = study.size_of(study.objective.name, board.dataset)
    margin = margin_in_words(against_winner(board, best).margin, study.objective, size)
    samples = "the checking part" if _has_parts(board) else "these samples"
    text = (
        f"{board.label(board.ranked[0])} is clearly behind {_named(board, ahead)} on {samples}, "
        f"where {board.label(best)} has {margin}."
    )
    if with_reason:
        text += f" {why_taken(board)}"
    model = study.trials[best].model
    if study.manifest.study.save_model and model != study.trials[board.ranked[0]].model:
        text += f" To save {model} instead, rerun with {setting('study.models', [model])}."
    return [Caution(text)]


def why_taken(board: Leaderboard) -> str:
    study = board.study
    winner = study.trials[board.ranked[0]]
    where = " on the earlier choosing part" if _has_parts(board) else ""
    if winner.pick == Pick.SIMPLER:
        reason = f"it needs no history, and was level with the leading candidate{where}"
    elif winner.pick == Pick.INCUMBENT:
        reason = f"it is the default choice, and no other was clearly better{where}"
    else:
        own, *others = (choice_merit(board, trial) for trial in board.ranked)
        if all(own > other for other in others):
            reason = f"it had the best {study.objective.title}{where}"
        elif all(own >= other for other in others):
            level = [trial for trial in board.ranked if choice_merit(board, trial) == own]
            place = "listed first" if board.ranked[0] == min(level) else "one"
            reason = f"it is {place} of those with the best {study.objective.title}{where}"
        else:
            reason = f"it led the eligible learners{where}"
    return f"{board.label(board.ranked[0])} was taken because {reason}."


def choice_merit(board: Leaderboard, trial: int) -> list[float]:
    """Return a trial's scores on the samples that chose the winner. Higher is better.

    Scores that differ by rounding error alone come out equal.
    """
    merits = merit(board.study.trials[trial].choice_values or [], board.study.objectives)
    return [float(f"{value:.{DIGITS}g}") for value in merits]


def _has_parts(board: Leaderboard) -> bool:
    """Tell whether the objective is taken by part, as a speed or a size is not."""
    return board.reported_part == Part.CHECK and board.study.objective.pooled


def _named(board: Leaderboard, trials: list[int]) -> str:
    return few_named(board.label(trial) for trial in trials)


def few_named(rivals: Iterable[str]) -> str:
    """List the rivals, and only count those of a long list's end."""
    names = list(rivals)
    if len(names) > MOST_NAMED + 1:
        names = [*names[:MOST_NAMED], f"{len(names) - MOST_NAMED} others"]
    return listed(names)
