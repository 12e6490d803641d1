"""Tallies of a service's answers, by stretches of its labels.

The stretches give a margin its interval, and a correction has only its own stretch counted anew.
They all have one length, which doubles whenever there are too many.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from brstudy.evaluation.task import N_STRETCHES, Tally
from brstudy.server.answers import Answers, corrected_since
from brstudy.server.journal import Journal

AT_ONCE = 10_000  # labels
Reader = Callable[[range], list[Answers]]  # gives the answers of each model for these labels


@dataclass
class Stretch:
    n_answers: int = 0
    tallies: list[Tally] = field(default_factory=list)  # one for each model, unless it is empty

    def __add__(self, other: "Stretch") -> "Stretch":
        if not (self.tallies and other.tallies):
            return self if self.tallies else other
        tallies = [own + its for own, its in zip(self.tallies, other.tallies, strict=True)]
        return Stretch(self.n_answers + other.n_answers, tallies)


@dataclass
class Stretches:
    start: int  # the number of the first label
    stop: int  # and of the first that is not counted yet
    n_corrections: int = 0  # that are counted
    length: int = 1
    parts: list[Stretch] = field(default_factory=list)

    @property
    def whole(self) -> Stretch:
        return sum(self.parts, Stretch())

    def update(self, journal: Journal, read: Reader, stop: int) -> None:
        """Count the corrections so far, and the labels before `stop`."""
        corrected = corrected_since(journal, self.n_corrections)
        counted = [number for number in corrected if self.start <= number < self.stop]
        for place in {(number - self.start) // self.length for number in counted}:
            first = self.start + place * self.length
            self.parts[place] = _count(read, range(first, min(first + self.length, self.stop)))
        self.n_corrections += len(corrected)

        while stop - self.start > 2 * N_STRETCHES * self.length:
            starts = range(0, len(self.parts), 2)
            self.parts = [sum(self.parts[at : at + 2], Stretch()) for at in starts]
            self.length *= 2
        while self.stop < stop:
            place = (self.stop - self.start) // self.length
            end = min(self.start + (place + 1) * self.length, stop)
            added = _count(read, range(self.stop, end))
            self.parts[place:] = [sum(self.parts[place:], Stretch()) + added]
            self.stop = end


def in_chunks(numbers: range) -> list[range]:
    return [numbers[at : at + AT_ONCE] for at in range(0, len(numbers), AT_ONCE)]


def _count(read: Reader, numbers: range) -> Stretch:
    total = Stretch()
    for chunk in in_chunks(numbers):
        if answers := read(chunk):
            total += Stretch(len(answers[0].labels), [each.tally() for each in answers])
    return total
