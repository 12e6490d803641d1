"""BR: recursive least squares after a drift, gradient descent once stable."""

from brstudy.learners.br.learner import BR, OGDOnly, RLSOnly

__all__ = ["BR", "OGDOnly", "RLSOnly"]
