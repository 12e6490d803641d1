"""BR: recursive least squares after a drift, gradient descent once stable."""

from brstudy.learners.br.learner import BR, OGDOnly, RLSOnly
from brstudy.learners.br.switch import Switch

__all__ = ["BR", "OGDOnly", "RLSOnly", "Switch"]
