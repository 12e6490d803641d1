"""Tells the columns that name or count the rows from those that describe them.

Their contents decide. A name settles only what the contents leave open.
"""

import math
import re

import numpy as np

from brstudy.schema import Array
from brstudy.tabular.cells import Cells

ID_SHARE = 0.9  # text is an id if its distinct values exceed this share of the rows
FEWEST_STEPS = 20  # chance would not give this many steps in one direction
FEWEST_IDS = 100
_N_SAMPLED = 200
_SAMPLE_FACTOR = 15  # if a tenth of the rows repeat, such a sample holds over 20 repeats
_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|index|idx|row|seq)_*$|^unnamed)|[a-z]I[dD]$|^__index")
_CLOCK = re.compile(r"(?i)time|date|(^|_)ts$|epoch|^day$|^year$|_at$")
_POSITION = re.compile(
    r"(?i)(^|[\W_])(h|hr|hour|min|minute|second|stunde|heure|hora|ora|uur|rank|pos|position"
    r"|place|rang|platz|weekday|dow)($|[\W_])"
)
_PERIOD = re.compile(
    r"(?i)(^|[\W_])(t|time|step|period[eo]?|cycle|round|day|week|month|tag|woche|kw|monat|jour"
    r"|semaine|mois|d[ií]a|semana|m[eê]s|giorno|settimana|mese|dag|vecka|uge|maand|wk|quarter|qtr"
    r"|yearweek|weeknum|weekno|quartal|trimestre|season|year|yr|fy|jahr|ann[eé]e|año|anno)($|[\W_])"
)


def is_named_like_a_count(name: str) -> bool:
    """Tell whether a name is that of a time, or of a position in some order."""
    return any(pattern.search(name) for pattern in (_POSITION, _PERIOD, _CLOCK))


def is_named_like_a_period(name: str) -> bool:
    return bool(_PERIOD.search(name))


def is_named_like_a_clock(name: str) -> bool:
    return bool(_CLOCK.search(name))


def is_named_like_an_id(name: str) -> bool:
    return bool(_ID.search(name))


def is_text_id(cells: Cells) -> bool:
    """Tell whether nearly all of a column's texts differ.

    Counting a long column's values is slow, so a sample without repeats settles it too.
    """
    n_sampled = int(_SAMPLE_FACTOR * math.sqrt(len(cells)))
    if n_sampled < len(cells) / 2 and len(cells.sample) == cells.sample.total():
        rows = np.random.default_rng(0).choice(len(cells), n_sampled, replace=False)
        if cells.take(np.sort(rows)).n_distinct == n_sampled:
            return True
    return cells.n_distinct > max(20, ID_SHARE * cells.n_filled)


def are_whole(values: Array) -> bool:
    """Tell whether all values but the gaps are whole numbers.

    The first rows are tried first, since most other columns already show a fraction there.
    """
    return not any((part > np.floor(part)).any() for part in (values[:_N_SAMPLED], values))


def is_row_number(name: str, values: Array) -> bool:
    """Tell whether a column is a counter or a clock, which shows only how far the file has run."""
    is_clock = is_named_like_a_clock(name)
    if not (is_clock or are_whole(values)):
        return False
    steps = np.diff(values[~np.isnan(values)])
    if is_clock and (steps >= 0).all():
        return True
    is_monotonic = len(steps) >= FEWEST_STEPS and ((steps > 0).all() or (steps < 0).all())
    return bool(is_monotonic and are_whole(values))


def is_counter(values: Array) -> bool:
    """Tell whether the values mostly move by one equal step, as a day of the year does."""
    steps = np.diff(values[: 50 * _N_SAMPLED])
    steps = steps[np.abs(steps) > 0]
    if len(steps) < FEWEST_STEPS:
        return False
    return bool(np.mean(steps == np.median(steps)) > 0.9)


def is_numeric_id(name: str, values: Array) -> bool:
    """Tell whether a column's numbers were handed out one after another, and not measured.

    Where measurements lie so densely that most have a neighbour at a distance of one, chance
    makes many of them equal. Ids are equal far less often.
    """
    if not are_whole(values):
        return False
    n_possible = np.fmax.reduce(values) - np.fmin.reduce(values) + 1
    if n_possible < np.count_nonzero(~np.isnan(values)) / 5:  # it repeats too much, by any measure
        return False
    known = np.sort(values[~np.isnan(values)])
    distances = np.diff(known)
    n_repeats = np.count_nonzero(distances == 0)
    n_distinct = len(known) - n_repeats
    if is_named_like_an_id(name) and n_distinct > max(len(known) / 2, FEWEST_IDS):
        return True
    if is_named_like_an_id(name) and n_repeats == 0:
        return True
    if n_distinct < FEWEST_IDS or is_counter(values):
        return False
    # Were the numbers drawn at random, this share of those in their range would have come.
    density = np.count_nonzero(distances == 1) / n_distinct
    if density == 0:
        return False
    n_expected = n_distinct * (-math.log1p(-density) / density - 1)
    return bool(n_expected >= FEWEST_STEPS and n_repeats < n_expected / 3)
