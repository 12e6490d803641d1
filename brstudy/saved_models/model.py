"""All that makes up a model in use, and the four things that it does with raw rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from brstudy.decision import FlagShare
from brstudy.decisions.rules import Rule
from brstudy.errors import UserError
from brstudy.features.pipeline import Pipeline
from brstudy.features.widening import LATEST
from brstudy.learners.steps import Predictions, Steps
from brstudy.saved_models.answer_forms import form_of
from brstudy.saved_models.background import Background
from brstudy.saved_models.held_labels import HeldLabels
from brstudy.saved_models.state import arrays_of, restore
from brstudy.saved_models.waiting_list import NO_SLOT, Id, WaitingList, checked_ids
from brstudy.schema import Array, Rows
from brstudy.support.settings import Settings
from brstudy.support.words import some
from brstudy.tabular.columns import Label, TargetColumn
from brstudy.tabular.encoder import Encoder
from brstudy.tabular.values import BadCell

if TYPE_CHECKING:
    from brstudy.evaluation.prequential import Prequential


@dataclass(frozen=True)
class Origin:
    """The study that chose a model, and what it expected of it."""

    study: str
    scores: dict[str, float]
    dataset: Settings | None = None  # the settings of the user's file, if it was trained on one
    objective: str | None = None  # by which it won, if the study was a race
    decision: Settings | None = None  # the trainer's keys that stated one


@dataclass
class Model:
    """An encoder, a pipeline and the rows that wait for their labels.

    Each method checks all its input before it changes anything.
    """

    config: Settings  # the learner's config
    features: Settings
    encoder: Encoder
    pipeline: Pipeline
    origin: Origin | None = None
    background: Background | None = None
    held: HeldLabels | None = None
    waiting: WaitingList = field(default_factory=WaitingList)

    def __post_init__(self) -> None:
        self.encoder = self.encoder.requiring_clock(self.pipeline.reads_clock)
        self.form = form_of(self.encoder.target)
        self.limit_waiting(self.waiting.limit)

    @classmethod
    def of_run(
        cls, run: "Prequential", config: Settings, features: Settings, origin: Origin
    ) -> "Model":
        """Return the model of a run that has learnt all its labels."""
        if run.pipeline.rule:
            run.pipeline.rule.settle()
        held = HeldLabels(run.held_back) if run.held_back else None
        parts = run.stream.encoder(), run.pipeline, origin, Background.of(run), held
        model = cls(config, features, *parts)
        model.waiting.slots.n_made = run.arrivals.slots.n_made if held else 0
        return model

    @property
    def n_learnt(self) -> int:
        """The number of all labels that it has been given."""
        return int(self.pipeline.learner.state()["n_learnt"]) + len(self.held or ())

    def limit_waiting(self, limit: int) -> None:
        """Let so many rows wait, or as many as fit."""
        self.waiting.limit = min(limit, self.pipeline.waiting_rows.capacity)

    def predict_rows(self, rows: Any) -> Predictions:
        return self.predict_encoded(self.encoder.encode(rows))

    def predict_encoded(self, encoded: Rows, rule: Rule | None = None) -> Predictions:
        """Predict the rows, and change nothing but `rule`, which stands in for its own."""
        if self.held and len(encoded.times):
            return self.held.predict(self.pipeline, self.as_read(encoded))
        return self.pipeline.answer_rows(self.as_read(encoded), rule)

    def learn(self, rows: Any, labels: Any, new_classes: bool = False) -> Predictions:
        encoded = self.as_read(self.encoder.encode(rows))
        told, encoder = self.encoder.encode_labels(labels, new_classes)
        if len(encoded.features) != len(told):
            raise UserError(f"{len(encoded.features)} rows came with {len(told)} labels.")
        cycle = encoder.clock.cycle if encoder.clock else 0
        if cycle and len(told) > 1 and not np.isnan(encoded.times).any():
            # Its rows are in order, and may run through several cycles.
            encoded = encoded._replace(times=np.unwrap(encoded.times, period=cycle))
        is_new = encoder.time_changes(rows, encoded.times) if len(told) > 1 else None
        self._adopt(encoder)
        self._learn_held_labels()
        if is_new is not None:
            predicted = self.pipeline.learn_by_time(encoded, told, is_new, self.waiting.slots)
        else:
            predicted = self.pipeline.learn(encoded, told)
        self.pipeline.take_events()
        return predicted

    def ask(self, rows: Any, ids: Any) -> Predictions:
        encoded = self.encoder.encode(rows)
        return self.ask_encoded(encoded, checked_ids(ids, len(encoded.features), "rows"))

    def ask_encoded(self, encoded: Rows, ids: list[Id]) -> Predictions:
        self.waiting.require_new(ids)
        encoded = self.as_read(encoded)
        slots = self.waiting.slots.take(len(ids))
        steps = Steps.asking(slots, self.pipeline.schema.target)
        if self.held and len(ids):
            steps = self.held.steps_asking(encoded, slots)
        try:
            predicted = self.pipeline.run(steps, encoded)
        except BaseException:
            self.waiting.slots.free(slots.tolist())
            raise
        if self.held:
            self.held.drop(len(steps.labels), self.waiting.slots)
        self.waiting.add(ids, slots)
        return predicted

    def tell(self, ids: Any, labels: Any, new_classes: bool = False) -> Array:
        """Learn the labels of waiting rows, and return them as the pipeline took them."""
        told, encoder = self.encoder.encode_labels(labels, new_classes)
        ids = checked_ids(ids, len(told), "labels")
        slots = self.waiting.find(ids)
        self._adopt(encoder)
        learnt = told
        if NO_SLOT in slots.tolist():
            slots, learnt = slots[slots != NO_SLOT], told[slots != NO_SLOT]
        if len(learnt):
            self._learn_held_labels()
        self.pipeline.tell(slots, learnt)
        self.pipeline.take_events()
        self.waiting.remove(ids)
        return told

    def add_classes(self, labels: Iterable[Label]) -> None:
        """Make a class of each unknown label. A service has accepted them, so none is a typo."""
        target = self.encoder.target
        if not isinstance(target, TargetColumn):
            return
        try:
            for label in labels:
                if target.read(label) is None:
                    target = target.with_class(label)
        except BadCell as error:
            raise UserError(f"The label {error}") from None
        if target is not self.encoder.target:
            self._adopt(replace(self.encoder, target=target))

    def counted_on(self, times: Array) -> Array:
        """Return the times as they follow its latest label's, if its count has started again."""
        clock, quantity = self.encoder.clock, self.pipeline.quantity
        if clock and clock.cycle and quantity and quantity.widening:
            return clock.following(times, quantity.widening.running[LATEST])
        return times

    def as_read(self, encoded: Rows) -> Rows:
        """Return encoded rows as its pipeline takes them."""
        if (times := self.counted_on(encoded.times)) is not encoded.times:
            encoded = encoded._replace(times=times)
        if self.encoder.categories and not self.pipeline.schema.indicators:  # it reads no codes
            return encoded._replace(codes=encoded.codes[:, :0].copy())
        return encoded

    def _learn_held_labels(self) -> None:
        """Learn them before any newer label, by which time they must have come."""
        if self.held:
            self.held.learn_all(self.pipeline, self.waiting.slots)

    def _adopt(self, encoder: Encoder) -> None:
        """Switch to this encoder. For new classes, copy the learner into one that has them."""
        if encoder is self.encoder:
            return
        form = form_of(encoder.target)
        n_new = len(form.classes) - self.pipeline.schema.n_classes
        if n_new > 0:
            self.pipeline = self._with_more_classes(form.classes, n_new)
            self.limit_waiting(self.waiting.limit)
        self.encoder = encoder
        self.form = form

    def _with_more_classes(self, classes: list[Label], n_new: int) -> Pipeline:
        old = self.pipeline
        schema = self.pipeline.schema
        if not old.learner.adds_classes:
            known = classes[:-n_new]
            label = classes[-n_new]
            raise UserError(
                f"The label '{label}' is none of the classes: {some(known)}. "
                f"{type(old.learner).__name__} cannot learn a new class, as ABR and Linear can."
            )
        if isinstance(schema.target.decision, FlagShare):
            raise UserError(
                f"The label '{classes[-n_new]}' is neither of the classes: "
                f"{some(classes[:-n_new])}. A model that flags a share of the rows has only two."
            )
        schema = replace(schema, target=schema.classes.with_added(n_new))
        new = Pipeline.from_config(self.config, self.features, schema, seed=0)
        arrays = {name: array.copy() for name, array in arrays_of(new).items()}
        for name, array in arrays_of(old).items():
            leading_corner = tuple(slice(length) for length in array.shape)
            arrays[name][leading_corner] = array
        restore(new, arrays)
        new.waiting_rows.take_over(old.waiting_rows)
        return new
