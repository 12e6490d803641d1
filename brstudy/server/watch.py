"""Watches a model's rows and answers, and raises an alarm when they stop being usual."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from brstudy.learners.steps import Predictions
from brstudy.saved_models import background
from brstudy.saved_models.model import Model
from brstudy.saved_models.usual_ranges import STRIDE, WINDOW, Kind, Statistic, UsualRanges
from brstudy.schema import Array, Rows
from brstudy.support.dotted import prefixed, under
from brstudy.support.words import one_line

N_KEPT = 1_000  # rows, from which the usual is learnt where the model does not bring it
N_CALM = 4  # windows in a row, after which an alarm ends
# A window counts as usual only if none that overlaps it has departed, or a fault's first rows would
# widen the ranges.
N_OVERLAPPING = WINDOW // STRIDE
ACCEPTED_AFTER = 20_000  # rows; by then the model has come to know a new distribution
N_PAST_ALARMS = 20
ALARM_KINDS = {
    Statistic.GAPS: "gaps",
    Statistic.STUCK: "stuck",
    Statistic.UNKNOWN: "unknown_categories",
    Statistic.SIZE: "scale",
    Statistic.MEAN: "distribution",
    Statistic.SHARES: "distribution",
}
_NEVER_ACCEPTED = (Statistic.GAPS, Statistic.STUCK)


@dataclass
class Alarm:
    of: str  # `rows` or `answers`
    column: str
    kind: str
    message: str
    raised_at_row: int  # as `n_asked` counts them
    ended_at_row: int | None = None

    @property
    def reminder(self) -> str:
        return f"ALARM since row {self.raised_at_row:,}: {self.message}"


class TableWatch:
    """Judges the latest window of a table's rows, every `STRIDE` rows."""

    def __init__(self, of: str, kinds: Mapping[str, Kind], usual: UsualRanges | None) -> None:
        self.of = of
        self.kinds = kinds
        self.names = list(kinds)
        self.usual = usual and UsualRanges.from_arrays(usual.arrays())
        self.recent = np.zeros((0, len(kinds)))
        self.n_unjudged = 0  # the last of the recent rows
        self.found = np.zeros((0, len(Statistic), len(kinds)))  # of the latest windows
        self.n_calm = np.zeros(len(kinds), np.int64)  # windows since each column last departed
        self.alarms: dict[str, Alarm] = {}  # by column
        self.past: list[Alarm] = []
        self.n_raised = 0
        self.news: list[str] = []

    def observe(self, table: Array, last_number: int) -> None:
        self.recent = np.concatenate([self.recent, table])
        self.n_unjudged += len(table)
        while self.n_unjudged >= STRIDE:
            self.n_unjudged -= STRIDE
            rows = self.recent[: len(self.recent) - self.n_unjudged][-N_KEPT:]
            if self.usual and len(rows) >= WINDOW:
                self._judge(self.usual, rows, last_number - self.n_unjudged)
            elif len(rows) == N_KEPT:
                self.usual = background.usual_of(rows, self.kinds)
        self.recent = self.recent[-(N_KEPT + self.n_unjudged) :]

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return a copy of its state, as plain values and arrays."""
        alarms = [asdict(alarm) for alarm in (*self.past, *self.alarms.values())]
        values = {"n_unjudged": self.n_unjudged, "n_raised": self.n_raised, "alarms": alarms}
        arrays = {"recent": self.recent, "found": self.found, "n_calm": self.n_calm}
        usual = prefixed("usual", self.usual.arrays() if self.usual else {})
        return values, {name: array.copy() for name, array in arrays.items()} | usual

    def restore(self, values: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        self.n_unjudged, self.n_raised = values["n_unjudged"], values["n_raised"]
        alarms = [Alarm(**each) for each in values["alarms"]]
        self.alarms = {alarm.column: alarm for alarm in alarms if alarm.ended_at_row is None}
        self.past = [alarm for alarm in alarms if alarm.ended_at_row is not None]
        self.recent, self.found, self.n_calm = arrays["recent"], arrays["found"], arrays["n_calm"]
        usual = under("usual", arrays)
        self.usual = UsualRanges.from_arrays(usual) if usual else None

    def _judge(self, usual: UsualRanges, rows: Array, number: int) -> None:
        found = usual.measure(rows[-WINDOW:])
        departs = usual.departs(found)
        self.n_calm = np.where(departs.any(axis=0), 0, self.n_calm + 1)
        for column in np.flatnonzero(self.n_calm == 0).tolist():
            statistic = Statistic(int(departs[:, column].argmax()))
            earlier = self.alarms.get(self.names[column])
            fills_window = bool(earlier and number - earlier.raised_at_row >= WINDOW)
            finding = _finding(usual, found, statistic, column, fills_window)
            alarm = self._raise(column, statistic, finding, number)
            if statistic not in _NEVER_ACCEPTED and number - alarm.raised_at_row >= ACCEPTED_AFTER:
                usual.renew(column, rows)
                self._end(
                    alarm, number, f"has been so for {ACCEPTED_AFTER:,} rows, and is now usual"
                )
        for alarm in list(self.alarms.values()):
            if self.n_calm[self.names.index(alarm.column)] >= N_CALM:
                self._end(alarm, number, "is as usual again")

        self.found = np.concatenate([self.found[-N_OVERLAPPING:], [found]])
        if len(self.found) > N_OVERLAPPING:
            oldest_rows = rows[-2 * WINDOW : -WINDOW]
            usual.widen(self.found[0], oldest_rows[-STRIDE:], self.n_calm > 2 * N_OVERLAPPING)

    def _raise(self, column: int, statistic: Statistic, finding: str, number: int) -> Alarm:
        name, kind = self.names[column], ALARM_KINDS[statistic]
        message = f"{self._subject(name)} {finding}."
        alarm = self.alarms.get(name)
        if alarm is None:
            alarm = self.alarms[name] = Alarm(self.of, name, kind, message, number)
            self.n_raised += 1
        elif kind == alarm.kind:
            if number - alarm.raised_at_row <= WINDOW:  # the change still fills the window
                alarm.message = message
            if number - alarm.raised_at_row == WINDOW:
                self.news.append(alarm.reminder)
            return alarm
        elif statistic > min(each for each in Statistic if ALARM_KINDS[each] == alarm.kind):
            return alarm  # what it says explains more
        alarm.kind, alarm.message = kind, message
        self.news.append(f"ALARM at row {number:,}: {message}")
        return alarm

    def _end(self, alarm: Alarm, number: int, words: str) -> None:
        del self.alarms[alarm.column]
        alarm.ended_at_row = number
        self.past = [*self.past, alarm][-N_PAST_ALARMS:]
        self.news.append(f"An alarm ends at row {number:,}: {self._subject(alarm.column)} {words}.")

    def _subject(self, name: str) -> str:
        return f"The column '{one_line(name)}'" if self.of == "rows" else f"The model's {name}"


class Watch:
    """Watches one model. It takes the rows in batches, since a single one would cost as much."""

    def __init__(self, model: Model) -> None:
        self._encoder = encoder = model.encoder
        known = model.background
        columns, answers = (known.columns, known.answers) if known else (None, None)
        self._rows = TableWatch("rows", background.column_kinds(encoder), columns)
        self._answers = TableWatch("answers", background.answer_kinds(encoder), answers)
        self._tables = self._rows, self._answers
        self._new_rows: list[Rows] = []
        self._new_answers: list[Array] = []
        self._n_new = self._last_number = 0

    @property
    def alarms(self) -> list[Alarm]:
        return [alarm for table in self._tables for alarm in table.alarms.values()]

    @property
    def past_alarms(self) -> list[Alarm]:
        past = [alarm for table in self._tables for alarm in table.past]
        return sorted(past, key=lambda alarm: alarm.raised_at_row)[-N_PAST_ALARMS:]

    @property
    def n_raised(self) -> int:
        return sum(table.n_raised for table in self._tables)

    def observe(self, rows: Rows, predicted: Predictions, last_number: int) -> None:
        self._new_rows.append(rows)
        self._new_answers.append(background.answer_values(self._encoder, predicted))
        self._n_new += len(rows.times)
        self._last_number = last_number
        if self._n_new + self._rows.n_unjudged >= STRIDE:
            self._hand_over()

    def take_news(self) -> list[str]:
        """Return the lines for the log since the last call."""
        news = self._rows.news + self._answers.news
        if news:
            self._rows.news, self._answers.news = [], []
        return news

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        self._hand_over()
        values: dict[str, Any] = {}
        arrays: dict[str, Array] = {}
        for table in self._tables:
            values[table.of], own = table.state()
            arrays |= prefixed(table.of, own)
        return values, arrays

    def restore(self, values: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        for table in self._tables:
            table.restore(values[table.of], under(table.of, arrays))

    def _hand_over(self) -> None:
        if not self._new_rows:
            return
        rows = Rows(*map(np.concatenate, zip(*self._new_rows, strict=True)))
        self._rows.observe(background.column_values(self._encoder, rows), self._last_number)
        self._answers.observe(np.concatenate(self._new_answers), self._last_number)
        self._new_rows, self._new_answers = [], []
        self._n_new = 0


def _finding(
    usual: UsualRanges, found: Array, statistic: Statistic, column: int, fills_window: bool
) -> str:
    """Say how a column departs. It quotes no cell, since the sentence goes into the log.

    Until a change `fills_window`, the earlier rows would make its factor seem smaller.
    """
    value = found[statistic, column]
    low, high = usual.low[statistic, column], usual.high[statistic, column]
    share = f"{value:.0%} of the last {WINDOW} rows, against at most {high:.0%} before"
    match statistic:
        case Statistic.GAPS:
            return f"is blank in {share}"
        case Statistic.STUCK:
            return f"is stuck: it has one value in {value:.0%} of the last {WINDOW} rows"
        case Statistic.UNKNOWN:
            return f"has unknown categories in {share}"
        case Statistic.SIZE:
            factor = math.exp(min(abs(value - (low + high) / 2), 700))
            times = f"about {float(f'{factor:.2g}'):,g} times" if fills_window else "much"
            side = "larger" if value > high else "smaller"
            return f"has changed its scale: the last {WINDOW} rows are {times} {side} than usual"
        case Statistic.MEAN:
            side = "higher" if value > high else "lower"
            return f"has moved: the last {WINDOW} rows are much {side} than any before"
    return f"has other shares of its categories than before, in the last {WINDOW} rows"
