"""The block of features that tells what labels the words of a text have gone with.

Three linear models read a text's hashed terms, and their answers are the features. They learn from
the labels as these come, so a row's features never rest on its own label.

    steady   AdaGrad, whose steps shrink for good as a term recurs
    nimble   the same, but a term's weights and its squared gradients fade each time it recurs
    counted  naive Bayes on fading counts
"""

import math
from typing import Any, NamedTuple

import numpy as np

from brstudy.features.keyed_means import OVERALL_MEMORY
from brstudy.features.label_vectors import fade_and_add, weight_of
from brstudy.kernels.jit import compiled, helper
from brstudy.kernels.linalg import faded, fill
from brstudy.schema import MAX_TERMS, NO_TERM, Array, Rows, State

STEADY, NIMBLE, COUNTED = range(3)
N_MODELS = 3
# What a slot holds for its terms: the weights and squared gradients of two models, and the counts.
WEIGHTS, SQUARES, COUNTS, N_KINDS = 0, 2, 4, 5
RATES = (0.4, 1.0)  # for the steady and the nimble model, as are the next three
FIRST_SQUARES = (0.003, 0.03)  # they damp a term's first steps
SQUARES_MEMORIES = (math.inf, 50.0)  # in the term's own labels
WEIGHTS_MEMORIES = (math.inf, 100.0)
COUNTS_MEMORY = 256.0
COUNTS_SHRINKAGE = 1.0
MOST_SLOTS = 2**18
MAX_NUMBERS = 2**24
_COLUMN_SHIFT = 40_503  # slots, so that a word has other weights in each column


@compiled
class TextScores(NamedTuple):
    """For each column of text, each model's answer on the scale of its link. Last, the lengths."""

    width: int
    n_forecasts: int
    rates: Array
    form: Any  # the labels' vector form
    table: Array  # (slots, kinds, entries of a label vector); terms that collide share a slot
    overall: Array  # the fading sum of all label vectors
    scores: Array  # scratch: (models, entries)

    def write_features(self, rows: Rows, row: int, out: Array) -> None:
        first_entry = len(self.overall) - 1 - self.form.n_features
        n_texts = rows.terms.shape[1] // MAX_TERMS
        at = 0
        for column in range(n_texts):
            padded = rows.terms[row, column * MAX_TERMS :]
            terms = padded[: _n_terms(padded)]
            self.score_by_weights(terms, column)
            self.score_by_counts(terms, column)
            for model in range(N_MODELS):
                for i in range(self.form.n_features):
                    out[at] = self.form.link(self.scores[model, first_entry + i])
                    at += 1
            out[len(out) - n_texts + column] = math.log(max(len(terms), 1))

    def observe_label(self, rows: Rows, row: int, vector: Array) -> None:
        fade_and_add(self.overall, vector, OVERALL_MEMORY)
        for column in range(rows.terms.shape[1] // MAX_TERMS):
            padded = rows.terms[row, column * MAX_TERMS :]
            terms = padded[: _n_terms(padded)]
            self.score_by_weights(terms, column)
            value = _value_of_each(terms)
            for term in terms:
                slot = self.table[self.slot_of(term, column)]
                fade_and_add(slot[COUNTS], vector, COUNTS_MEMORY)
                for model in (STEADY, NIMBLE):
                    weights, squares = slot[WEIGHTS + model], slot[SQUARES + model]
                    for c in range(len(vector)):
                        gradient = value * (self.scores[model, c] - vector[c])
                        squares[c] = faded(squares[c], SQUARES_MEMORIES[model]) + gradient**2
                        rate = self.rates[model] / math.sqrt(FIRST_SQUARES[model] + squares[c])
                        weights[c] = faded(weights[c], WEIGHTS_MEMORIES[model]) - rate * gradient

    def slot_of(self, term: int, column: int) -> int:
        return (int(term) + _COLUMN_SHIFT * column) & (len(self.table) - 1)

    def score_by_weights(self, terms: Array, column: int) -> None:
        """Write the mean label vectors that the steady and the nimble model expect."""
        value = _value_of_each(terms)
        for model in (STEADY, NIMBLE):
            scores = self.scores[model]
            fill(scores, 0.0)
            for term in terms:
                weights = self.table[self.slot_of(term, column), WEIGHTS + model]
                for c in range(len(scores)):
                    scores[c] += value * weights[c]
            self.form.invert_link(scores)

    def score_by_counts(self, terms: Array, column: int) -> None:
        """Write the mean label vector that follows if each term moves the overall one by itself."""
        scores = self.scores[COUNTED]
        value = _value_of_each(terms)
        n_labels = weight_of(self.overall)
        for c in range(len(scores)):
            usual = (self.overall[c] + 1 / len(scores)) / (n_labels + 1)
            usual_score = self.form.link(usual)
            scores[c] = usual_score
            for term in terms:
                counts = self.table[self.slot_of(term, column), COUNTS]
                weight = weight_of(counts)
                if weight > 0:
                    mean = (counts[c] + COUNTS_SHRINKAGE * usual) / (weight + COUNTS_SHRINKAGE)
                    scores[c] += value * (self.form.link(mean) - usual_score)
        self.form.invert_link(scores)

    def state(self) -> State:
        return {"table": self.table, "overall": self.overall}


@helper
def _n_terms(padded: Array) -> int:
    n_terms = 0
    while n_terms < MAX_TERMS and padded[n_terms] != NO_TERM:
        n_terms += 1
    return n_terms


@helper
def _value_of_each(terms: Array) -> float:
    """Return the value of each term in a vector of length 1, so that long texts weigh no more."""
    return 1 / math.sqrt(max(len(terms), 1))


def new_text_scores(n_texts: int, form: Any) -> TextScores:
    n_entries = len(form.vector)
    affordable = MAX_NUMBERS // (N_KINDS * n_entries)
    n_slots = min(MOST_SLOTS, 2 ** int(math.log2(affordable))) if n_texts else 0
    return TextScores(
        width=n_texts * (N_MODELS * form.n_features + 1),
        n_forecasts=n_texts * N_MODELS,
        # The scores must move further to single out one of many classes.
        rates=np.array(RATES) * max(math.log(n_entries, 4), 1),
        form=form,
        table=np.zeros((n_slots, N_KINDS, n_entries), np.float32),
        overall=np.zeros(n_entries),
        scores=np.zeros((N_MODELS, n_entries)),
    )
