"""All that makes up a model in use, and the four things that it does with raw rows."""

from dataclasses import dataclass, field, replace
from typing import Any

from brstudy.errors import UserError
from brstudy.features.pipeline import Pipeline
from brstudy.learners.steps import Predictions, Steps
from brstudy.saved_models.answer_forms import form_of
from brstudy.saved_models.state import arrays_of, restore
from brstudy.saved_models.waiting_list import WaitingList, checked_ids
from brstudy.schema import Array, Rows
from brstudy.support.settings import Settings
from brstudy.support.words import some
from brstudy.tabular.columns import Label, TargetColumn
from brstudy.tabular.encoder import Encoder


@dataclass(frozen=True)
class Origin:
    """The study that chose a model, and what it expected of it."""

    study: str
    scores: dict[str, float]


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
    waiting: WaitingList = field(default_factory=WaitingList)

    def __post_init__(self) -> None:
        self.encoder = self.encoder.requiring_clock(self.pipeline.reads_clock)
        self.form = form_of(self.encoder.target)

    def predict_rows(self, rows: Any) -> Predictions:
        return self.pipeline.predict_rows(self._encode(rows))

    def learn(self, rows: Any, labels: Any, new_classes: bool = False) -> Predictions:
        encoded = self._encode(rows)
        told, encoder = self.encoder.encode_labels(labels, new_classes)
        if len(encoded.features) != len(told):
            raise UserError(f"{len(encoded.features)} rows came with {len(told)} labels.")
        self._adopt(encoder)
        if len(told) > 1 and encoder.clock and encoder.clock.simultaneous:
            predicted = self.pipeline.learn_by_time(encoded, told, self.waiting.slots)
        else:
            predicted = self.pipeline.learn(encoded, told)
        self.pipeline.take_events()
        return predicted

    def ask(self, rows: Any, ids: Any) -> Predictions:
        encoded = self._encode(rows)
        ids = checked_ids(ids, len(encoded.features), "rows")
        self.waiting.require_new(ids)
        slots = self.waiting.slots.take(len(ids))
        try:
            predicted = self.pipeline.run(Steps.asking(slots, self.pipeline.schema.target), encoded)
        except BaseException:
            self.waiting.slots.free(slots.tolist())
            raise
        self.waiting.add(ids, slots)
        return predicted

    def tell(self, ids: Any, labels: Any, new_classes: bool = False) -> Array:
        """Learn the labels of waiting rows, and return them as the pipeline took them."""
        told, encoder = self.encoder.encode_labels(labels, new_classes)
        ids = checked_ids(ids, len(told), "labels")
        slots = self.waiting.find(ids)
        self._adopt(encoder)
        self.pipeline.tell(slots, told)
        self.pipeline.take_events()
        self.waiting.remove(ids)
        return told

    def ask_again(self, rows: Any, ids: Any) -> None:
        """Ask rows from a journal. They were accepted once, so none is refused for its time."""
        strict = self.encoder
        self.encoder = self.encoder.requiring_clock(False)
        try:
            self.ask(rows, ids)
        finally:
            self.encoder = strict

    def tell_again(self, ids: Any, labels: list[Any]) -> None:
        """Learn labels from a journal. They were accepted once, so an unknown one is a class."""
        for label in labels:
            target = self.encoder.target
            if isinstance(target, TargetColumn) and target.read(label) is None:
                self._adopt(replace(self.encoder, target=target.with_class(label)))
        self.tell(ids, labels)

    def _encode(self, rows: Any) -> Rows:
        encoded = self.encoder.encode(rows)
        if self.encoder.categories and not self.pipeline.schema.indicators:  # it reads no codes
            return encoded._replace(codes=encoded.codes[:, :0].copy())
        return encoded

    def _adopt(self, encoder: Encoder) -> None:
        """Switch to this encoder. For new classes, copy the learner into one that has them."""
        if encoder is self.encoder:
            return
        form = form_of(encoder.target)
        n_new = len(form.classes) - self.pipeline.schema.n_classes
        if n_new > 0:
            self.pipeline = self._with_more_classes(form.classes, n_new)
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
        schema = replace(schema, target=schema.classes.with_added(n_new))
        new = Pipeline.from_config(self.config, self.features, schema, seed=0)
        arrays = {name: array.copy() for name, array in arrays_of(new).items()}
        for name, array in arrays_of(old).items():
            leading_corner = tuple(slice(length) for length in array.shape)
            arrays[name][leading_corner] = array
        restore(new, arrays)
        new.waiting_rows.take_over(old.waiting_rows)
        return new
