"""Gradient-boosted trees, fitted anew on a schedule: the usual rival of an online learner."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Le

from brstudy.learners.steps import Steps
from brstudy.learners.templates.block import BlockLearner
from brstudy.learners.trivial import shares_so_far
from brstudy.schema import Array, Classes, Quantity, Schema, State
from brstudy.support.libraries import require_library
from brstudy.support.settings import Count, Positive, Size

MIN_INTERVAL, MAX_INTERVAL = 50, 20_000  # labels between two fits, unless `interval` is set
GROWTH = 0.1
_USUAL_FEATURES = 30


class Refit(BlockLearner):
    """LightGBM on the latest `window` labelled rows, or on all if that is None.

    It is fitted every `interval` labels or, by default, whenever their number has grown by the
    share `growth`. `auto` waits longer where many classes or features make a fit slow, at most
    for a doubling. With `once`, it is fitted only when so many have come. Before its first fit it
    predicts the class shares, or a quantity's mean.
    """

    targets = (Classes, Quantity)
    standardise = False
    label_scale = "fixed"
    is_online = False

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        window: Count | None = 20_000,
        interval: Count | None = None,
        growth: Positive | Literal["auto"] = GROWTH,
        once: Count | None = None,
        n_trees: Annotated[int, Ge(1), Le(5000)] = 60,
        lr: Positive = 0.1,
        n_leaves: Annotated[int, Ge(2), Le(4096)] = 31,
        min_leaf: Size = 20,
    ) -> None:
        super().__init__(schema, seed)
        require_library("lightgbm", "model=refit")
        if growth == "auto":
            width = min(max(schema.n_features / _USUAL_FEATURES, 1), 3)
            growth = min(GROWTH * width * _trees_per_round(schema), 1)
        self.window = window
        self.interval = interval
        self.growth = growth
        self.once = once
        self.settings: dict[str, Any] = {
            "num_iterations": n_trees,
            "learning_rate": lr,
            "num_leaves": n_leaves,
            "min_data_in_leaf": min_leaf,
            "lambda_l2": 1.0,  # without it, a rare class's leaves diverge
            "max_bin": 255,
            "num_threads": 1,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        if schema.is_quantity:
            self.settings["objective"] = "regression"
        elif schema.n_classes == 2:
            self.settings["objective"] = "binary"
        else:
            self.settings |= {"objective": "multiclass", "num_class": schema.n_classes}
        self.rows = [np.zeros((0, schema.n_features), np.float32)]  # joined at each fit
        self.labels: list[Array] = [np.zeros(0, schema.target.label_type)]
        # The labels of each class, or the sum of a quantity's.
        self.counts: Array = np.zeros(schema.n_scores, schema.target.label_type)
        self.trees: Any = None  # LightGBM's Booster, once there is one
        self.next_fit = once or interval or MIN_INTERVAL

    @classmethod
    def libraries(cls, settings: Mapping[str, Any]) -> list[str]:
        return ["lightgbm"]

    @classmethod
    def is_costly(cls, schema: Schema) -> bool:
        return _trees_per_round(schema) * schema.n_features > 20 * _USUAL_FEATURES

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        scores = np.empty((len(X), self.schema.n_scores))
        for part, rows, labels in steps.cut_after(self._fits_within(len(told))):
            if part.n_rows:
                scores[rows] = self._current_scores(part, X[rows], self.n_learnt + labels.start)
            if self.schema.is_quantity:
                self.counts[0] = np.cumsum([*self.counts, *part.labels])[-1]  # in a fixed order
            else:
                self.counts += np.bincount(part.labels, minlength=self.schema.n_classes)
            if len(part.labels) and not (self.once and self.trees):
                self.rows.append(told[labels].copy())
                self.labels.append(part.labels.copy())
            if len(part.labels) and self.n_learnt + labels.stop == self.next_fit:
                self._fit()
                self.next_fit = self._fit_after(self.next_fit)
        return scores

    def state(self) -> State:
        self._join()
        text = self.trees.model_to_string() if self.trees else ""
        text = text.partition("\nfeature_importances")[0]  # the trees, without the notes after them
        return super().state() | {
            "rows": self.rows[0],
            "labels": self.labels[0],
            "counts": self.counts,
            "next_fit": self.next_fit,
            "trees": np.frombuffer(bytearray(text.encode()), np.uint8),
        }

    def restore(self, state: State) -> None:
        import lightgbm

        super().restore(state)
        self.rows = [np.zeros((len(state["labels"]), self.schema.n_features), np.float32)]
        self.labels = [state["labels"]]
        self.next_fit = int(state["next_fit"])
        if text := state["trees"].tobytes().decode():
            self.trees = lightgbm.Booster(model_str=text)

    def _fits_within(self, n_labels: int) -> list[int]:
        """Return after how many of the next `n_labels` labels each fit is due."""
        fits = []
        fit = self.next_fit
        while self.n_learnt < fit <= self.n_learnt + n_labels:
            fits.append(fit - self.n_learnt)
            fit = self._fit_after(fit)
        return fits

    def _fit_after(self, n_labels: int) -> int:
        """Return the number of labels at the fit after the one at `n_labels`, or 0 for never."""
        if self.once:
            return 0
        if self.interval:
            return n_labels + self.interval
        return n_labels + min(max(int(self.growth * n_labels), MIN_INTERVAL), MAX_INTERVAL)

    def _current_scores(self, steps: Steps, X: Array, n_learnt: int) -> Array:
        if self.trees is None and self.schema.is_quantity:
            n_new = steps.labels_before()
            sums = np.cumsum([*self.counts, *steps.labels])[n_new]
            return (sums / np.maximum(n_learnt + n_new, 1))[:, None]
        if self.trees is None:
            return shares_so_far(self.counts, steps)
        found = np.asarray(self.trees.predict(X, num_threads=1))
        if self.schema.is_quantity:
            return found[:, None]
        return np.column_stack([1 - found, found]) if found.ndim == 1 else found

    def _join(self) -> None:
        kept = slice(-self.window if self.window else 0, None)
        self.rows = [np.concatenate(self.rows)[kept]]
        self.labels = [np.concatenate(self.labels)[kept]]

    def _fit(self) -> None:
        import lightgbm

        self._join()
        if self.schema.n_features:  # LightGBM needs one; without, the mean is all there is to learn
            rows = lightgbm.Dataset(self.rows[0], self.labels[0])
            self.trees = lightgbm.train(self.settings, rows)


def _trees_per_round(schema: Schema) -> int:
    return schema.n_scores if schema.n_scores > 2 else 1
