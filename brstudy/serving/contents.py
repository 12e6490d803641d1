"""All that makes up a model in use."""

from dataclasses import dataclass, replace

from brstudy.errors import UserError
from brstudy.features.pipeline import Pipeline
from brstudy.serving.state import arrays_of, restore
from brstudy.support.settings import Settings
from brstudy.support.words import some
from brstudy.tabular.encoder import Encoder


@dataclass(frozen=True)
class Contents:
    model: Settings  # the run's configs
    features: Settings
    encoder: Encoder
    pipeline: Pipeline

    def with_encoder(self, encoder: Encoder) -> "Contents":
        """If it knows more classes, the learner is copied into one that has room for them."""
        old, schema = self.pipeline, self.pipeline.schema
        n_new = len(encoder.target.classes) - schema.n_classes
        if n_new <= 0:
            return self if encoder is self.encoder else replace(self, encoder=encoder)
        if not old.learner.adds_classes:
            known, label = encoder.target.classes[:-n_new], encoder.target.classes[-n_new]
            raise UserError(
                f"The label '{label}' is none of the classes: {some(known)}. "
                f"{type(old.learner).__name__} cannot learn a new class, as ABR and Linear can."
            )
        n_added = schema.n_added_classes + n_new
        schema = replace(schema, n_classes=schema.n_classes + n_new, n_added_classes=n_added)
        new = Pipeline.from_config(self.model, self.features, schema, seed=0)
        arrays = {name: array.copy() for name, array in arrays_of(new).items()}
        for name, array in arrays_of(old).items():
            arrays[name][tuple(map(slice, array.shape))] = array
        restore(new, arrays)
        new.room.take_over(old.room)
        return replace(self, encoder=encoder, pipeline=new)
