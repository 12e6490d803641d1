"""What opens a report: the answer, its size, its warnings and what to do next."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

N_IN_VIEW = 3  # of the plain findings that follow a headline; any others are folded
MORE = "More findings"
METHOD = "Method and caveats"


class Caution(str):
    """A finding that is shown as a warning, wherever in a list of findings it stands."""


class Tie(str):
    """A finding that says whom the leader cannot be told from. It follows the headline."""


class Detail(str):
    """A finding on the method, which a page folds away."""


@dataclass(frozen=True)
class Step:
    """Something to do next."""

    text: str
    code: str = ""  # lines to paste
    file: str = ""  # the name of what they use in the report's folder


@dataclass
class Answer:
    """The answer of a study, or on one of its datasets. All but `details` is in view at once."""

    headline: str
    ties: list[str] = field(default_factory=list)
    size: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)  # how to act on a model's answers
    details: dict[str, list[str]] = field(default_factory=dict)  # by the title of each fold
    winner: str | None = None  # the learner whose name a page explains on the spot
    dataset: str | None = None  # None if it is about the whole study

    @classmethod
    def from_findings(cls, findings: Sequence[str]) -> "Answer":
        """Take the first finding for the headline, and place the others by their kind."""
        headline, *others = findings or ["No results yet."]
        answer = cls(headline)
        method = []
        for line in answer.without_warnings(others):
            if isinstance(line, Tie):
                answer.ties.append(line)
            elif isinstance(line, Detail):
                method.append(line)
            elif len(answer.size) < N_IN_VIEW:
                answer.size.append(line)
            else:
                answer.fold(MORE, [line])
        answer.fold(METHOD, method)
        return answer

    def without_warnings(self, findings: Iterable[str]) -> list[str]:
        """Add each `Caution` to the warnings, and return the other findings."""
        others = []
        for line in findings:
            if isinstance(line, Caution):
                self.warnings.append(line)
            else:
                others.append(line)
        return others

    def fold(self, title: str, findings: Iterable[str]) -> None:
        """Add findings to the fold of this title. A warning among them stays in view."""
        if lines := self.without_warnings(findings):
            self.details.setdefault(title, []).extend(lines)

    def findings(self) -> list[str]:
        """Return the sentences that follow the headline, marked for `from_findings`."""
        folded = [Detail(line) for lines in self.details.values() for line in lines]
        return [*self.ties, *self.size, *self.advice, *self.warnings, *folded]
