"""The `trainer` settings."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from brstudy.errors import UserError
from brstudy.settings import Count, Offset
from brstudy.streams.base import Stream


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
