"""Where a stream drifted, what moved there, and what that cost the winner."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from brstudy.reports.findings.drift_readings import Drift, reading_of
from brstudy.reports.findings.errors import with_places
from brstudy.reports.findings.leaderboards import Leaderboard
from brstudy.reports.findings.onsets import NOISE, SMALLEST_MOVE, ChangeScores
from brstudy.schema import Array
from brstudy.study.profile import Profile, read_profile
from brstudy.support.words import counted, listed
from brstudy.tabular.times import moment_of

N_EXPLAINED = 3  # drifts
MAX_LISTED = 8  # alarms
RECOVERED = 0.25  # the winner has recovered when only this share of the errors' first rise is left
_MOST_SPANS_BEFORE = 6


def _best_detecting_learner(board: Leaderboard) -> tuple[str, list[int]] | None:
    """Return the name of the best learner that looks for drift, and its first seed's alarms."""
    for trial in board.ranked:
        runs = board.runs(trial)
        if board.study.trials[trial].looks_for_drift or runs["n_drifts"].sum() > 0:
            return board.label(trial), board.study.curves(runs[:1])[0].drifts
    return None


@dataclass
class Drifts:
    learner: str | None  # the best one that looks for drift
    alarms: list[int]
    profile: Profile | None
    alarmed: list[int]  # the onsets of the drifts that raised its alarms
    largest: list[Drift]  # the costliest drifts, with an alarm or without, in the order of time


@lru_cache(maxsize=16)
def find_drifts(board: Leaderboard) -> Drifts:
    """Find a dataset's drifts. The result is cached, since the text and a figure both need it."""
    name, alarms = _best_detecting_learner(board) or (None, [])
    profile = _profile(board)
    reading = reading_of(board)
    errors = reading.errors
    span = _span(board)
    changes = ChangeScores(errors, reading.label_series(), profile, span, board.n_blind)
    alarmed = changes.onsets_before(alarms)

    # Where several changes begin close together, only the clearest is kept.
    candidates = {*alarmed, *changes.evident_onsets()}
    starts: list[int] = []
    for onset in sorted(candidates, key=lambda onset: -changes.scores[onset]):
        if all(abs(onset - other) > span for other in starts):
            starts.append(onset)
    boundaries = [*sorted(starts), len(errors)]
    drifts = [
        _drift(errors, previous, onset, stop, span, board.n_blind)
        for previous, onset, stop in zip(
            [board.n_blind, *boundaries], boundaries, boundaries[1:], strict=False
        )
    ]
    drifts = [d for d in drifts if not reading.rests_on_spikes(d) or _moved(board, d, profile)]
    largest = sorted(drifts, key=lambda drift: -drift.extra_errors)[:N_EXPLAINED]
    nearest = {min(starts, key=lambda start: abs(start - onset)) for onset in alarmed}
    nearest &= {drift.onset for drift in drifts}
    largest.sort(key=lambda drift: drift.onset)
    return Drifts(name, alarms, profile, sorted(nearest), largest)


def drift_findings(board: Leaderboard) -> list[str]:
    drifts = find_drifts(board)
    profile = drifts.profile
    lines = [_alarms(board, drifts)]
    for number, drift in enumerate(drifts.largest, 1):
        lines.append(
            f"Drift {number}, {_when(drift, profile)}: {_moves(board, drift, profile)}. "
            + _cost(board, drift)
        )
    return lines


def _alarms(board: Leaderboard, drifts: Drifts) -> str:
    name, alarms = drifts.learner, drifts.alarms
    if name is None:
        return "None of the learners that ran the whole stream looks for drift."
    if name != board.label(board.ranked[0]):
        name += ", the best learner that looks for drift,"
    if len(alarms) > MAX_LISTED:
        return (
            f"The stream drifts often: {name} raised {len(alarms):,} alarms between "
            f"samples {alarms[0] + 1:,} and {alarms[-1] + 1:,}."
        )
    if drifts.alarmed:
        return f"{name} found drift near sample {listed(f'{s + 1:,}' for s in drifts.alarmed)}."
    if alarms:
        places = listed(f"{alarm + 1:,}" for alarm in alarms)
        return (
            f"{name} raised {counted(len(alarms), 'alarm')}, at sample {places}. "
            + _unexplained(board, drifts)
        )
    if drifts.largest:
        return f"{name} raised no alarm."
    return f"{name} raised no alarm. A drift that costs few errors can go unseen."


def _unexplained(board: Leaderboard, drifts: Drifts) -> str:
    """Say what was searched in vain for the cause of the alarms. A drift may lie elsewhere."""
    reading = reading_of(board)
    searched = [f"the winner's {reading.error_name}"]
    if drifts.profile:
        searched += [reading.label_name, "the columns' means"]
    return (
        f"A search of {listed(searched)} found no clear change there, which does not rule out a "
        f"drift.{_loss_before_alarms(board, drifts.alarms)}"
    )


def _loss_before_alarms(board: Leaderboard, alarms: list[int]) -> str:
    """Give the log loss's largest rise before an alarm, with a leading space.

    A drift can spoil the probabilities and cost few errors. The rise is not tested, since an alarm
    comes after a bad stretch even by chance.
    """
    losses = reading_of(board).log_losses()
    if losses is None:
        return ""
    span = _span(board)
    rises = []
    for alarm in alarms:
        first = alarm + 1 - span
        if first >= span:
            earlier = losses[max(first - _MOST_SPANS_BEFORE * span, 0) : first]
            old, new = earlier.mean(), losses[first : alarm + 1].mean()
            if round(new, 2) > round(old, 2):
                rises.append((new - old, old, new, alarm))
    if not rises:
        return ""
    _, old, new, alarm = max(rises)
    return (
        f" The winner's log loss was {new:.2f} on the {span:,} samples up to sample "
        f"{alarm + 1:,}, against {old:.2f} on the stretch before them."
    )


def _span(board: Leaderboard) -> int:
    """Return how many samples are compared on each side of a change. A panel's times stay whole."""
    span = min(max(board.n_samples // 20, 60), 5000)
    places = with_places(board)
    if "entity" not in places or "time" not in places:
        return span
    per_time = int(places["time"].value_counts().median())
    return max(round(span / per_time), 1) * per_time


def _profile(board: Leaderboard) -> Profile | None:
    return read_profile(board.study.experiment, board.study.trials[board.ranked[0]].stream)


def _drift(errors: Array, previous: int, onset: int, stop: int, span: int, n_blind: int) -> Drift:
    """Measure the drift that begins at `onset`.

    The winner counts as degraded until its errors are back at their level, or until `stop`, where
    the next drift begins. An onset tends to be placed after a lucky stretch, so that level is taken
    over up to half the way back to the `previous` one.
    """
    reach = min(max((onset - previous) // 2, span), _MOST_SPANS_BEFORE * span)
    before = slice(max(onset - reach, n_blind), onset)
    after = slice(onset, min(onset + span, stop))
    level = errors[before].mean()
    noise = 2 * np.sqrt(level * (1 - level) / len(errors[before]))
    slack = max(noise, RECOVERED * (errors[after].mean() - level))
    excess = np.cumsum(errors[onset:stop] - level - slack)
    length = int(np.argmax(np.concatenate([[0], excess])))
    degraded = slice(onset, onset + length)
    return Drift(onset, before, after, degraded, errors[degraded].sum() - level * length)


def _when(drift: Drift, profile: Profile | None) -> str:
    sample = f"near sample {drift.onset + 1:,}"
    if profile is None or profile.times is None:
        return sample
    seconds = np.interp(drift.onset + 1, profile.ends, profile.times)
    if not np.isfinite(seconds):
        return sample
    is_brief = profile.times[-1] - profile.times[0] < 30 * 86_400
    style = "%Y-%m-%d %H:%M" if is_brief else "%Y-%m-%d"
    return f"{sample} ({moment_of(seconds):{style}})"


def _moves(board: Leaderboard, drift: Drift, profile: Profile | None) -> str:
    reading = reading_of(board)
    steady = reading.all_steady if profile else reading.steady_labels
    return listed(_moved(board, drift, profile)) or steady


def _moved(board: Leaderboard, drift: Drift, profile: Profile | None) -> list[str]:
    """Say which columns' means moved at the drift, and how the labels did."""
    sizes = [part.stop - part.start for part in (drift.before, drift.after)]
    least = max(SMALLEST_MOVE, NOISE * np.sqrt(1 / sizes[0] + 1 / sizes[1]))
    moves = _column_moves(drift, profile, least)[:3] if profile else []
    return moves + reading_of(board).label_moves(drift, least)[:2]


def _column_moves(drift: Drift, profile: Profile, least: float) -> list[str]:
    def windows(samples: slice) -> slice:
        size = profile.ends[0]
        first = min(round(samples.start / size), len(profile.ends) - 1)
        return slice(first, max(round(samples.stop / size), first + 1))

    before, after = windows(drift.before), windows(drift.after)
    moves = []
    for name, means in profile.means.items():
        old, new = np.mean(means[before]), np.mean(means[after])
        if abs(new - old) > least * profile.deviations[name] > 0:
            style = ".0%" if name in profile.indicators else ".4g"
            text = f"{name} went from {old:{style}} to {new:{style}}"
            column = name.partition(" = ")[0] if name in profile.indicators else name
            distance = round(abs(new - old) / profile.deviations[name], 3)
            moves.append((distance, new, column, text))
    by_column: dict[str, str] = {}  # of a column's categories, only the one that moved most is told
    for _, _, column, text in sorted(moves, reverse=True):
        by_column.setdefault(column, text)
    return list(by_column.values())


def _cost(board: Leaderboard, drift: Drift) -> str:
    name = board.label(board.ranked[0])
    if drift.extra_errors < 1:
        return f"It cost {name} {reading_of(board).no_cost}."
    lasts = drift.degraded.stop > board.n_samples - _span(board) // 2
    return reading_of(board).cost(drift, name) + (
        " It had not recovered by the end." if lasts else ""
    )
