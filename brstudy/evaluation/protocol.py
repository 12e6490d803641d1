"""What a run is made of, and its `trainer` settings."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from brstudy.errors import UserError
from brstudy.streams.base import Stream
from brstudy.support.settings import Count, Offset, Settings


class RunConfig(TypedDict):
    """With a seed, it decides a run's result."""

    dataset: Settings
    model: Settings
    trainer: Settings


@dataclass(frozen=True)
class Protocol:
    window: Count = 100
    max_samples: Count | None = None
    label_delay: Annotated[int, Ge(0), Le(100_000)] = 0
    score_from: Offset = 0  # earlier samples are learnt but not scored

    def length(self, stream: Stream) -> int:
        n = min(stream.n_samples, self.max_samples or stream.n_samples)
        if self.score_from >= n:
            raise UserError(f"trainer.score_from={self.score_from} leaves none of {n} samples.")
        return n
