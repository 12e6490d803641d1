"""BR, and its two halves: the same network held in one mode."""

import math
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from brstudy.errors import UserError
from brstudy.kernels.layers import random_layers
from brstudy.kernels.rls import new_rls
from brstudy.learners.base import Event, Mode, nearest_distributions, softmax
from brstudy.learners.compiled import CompiledLearner, compiled_for
from brstudy.learners.detectors import Detector, new_detector
from brstudy.learners.numba_engine import NumbaEngine, numba_engine
from brstudy.learners.switching import EVENT_KINDS, new_log, new_rule, switching_rule
from brstudy.schema import Array, Schema
from brstudy.settings import Depth, NonNegative, Positive, Size, Width

Engine = Literal["numba", "torch"]
Backbone = Callable[..., Any] | None


class BR(CompiledLearner):
    """Recursive least squares on the head after a drift, gradient descent once stable."""

    initial_mode = Mode.RLS

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        delta: NonNegative = 4.0,
        lr: Positive = 0.001,
        block_size: Size = 100,
        n_blocks: Size = 5,
        depth: Depth = 5,
        width: Width = 256,
        ridge: Positive = 10.0,
        detector: Any = "hddm_a",
        stability: Literal["std", "variance"] = "std",
        calibrate: bool = False,
        engine: Engine = "numba",
        device: str = "cpu",
        backbone: Backbone = None,
    ) -> None:
        super().__init__(schema, seed)
        self.detector = new_detector(detector)
        options = {"use_variance": stability == "variance", "calibrate": bool(calibrate)}
        self.rule = new_rule(schema, self.initial_mode, delta, block_size, n_blocks, **options)

        rng = np.random.default_rng(seed)
        layers = random_layers(schema.n_features, [width] * depth, rng)
        if engine == "numba":
            if backbone is not None or device != "cpu":
                raise UserError("model.backbone and model.device need model.engine=torch.")
            head = new_rls(width + 1, schema.n_classes, ridge)
            head.weights[:, : width + 1] = self._initial_head(width, rng)
            self.core = numba_engine(layers, head, lr)
            return
        if not find_spec("torch"):
            raise UserError("model.engine=torch needs torch: install brstudy's `torch` extra.")
        from brstudy.learners.torch_engine import TorchEngine, as_module, seeded_backbone

        if backbone is None:
            module = as_module(layers)
        else:
            module, width = seeded_backbone(backbone, schema.n_features, seed)
        self.core = TorchEngine(module, self._initial_head(width, rng), ridge, lr, device)

    def scores(self, X: Array) -> Array:
        if isinstance(self.core, NumbaEngine):
            return super().scores(X)
        scores = np.empty((len(X), self.schema.n_classes))
        for row, x in zip(scores, self._rows(X), strict=True):
            self.core.classify(x)
            row[:] = self.core.scores
        return scores

    def predict_proba(self, X: Array) -> Array:
        normalise = softmax if self.rule.mode[0] == Mode.OGD else nearest_distributions
        return normalise(self.scores(X))

    def _learn(self, X: Array, y: Array, ahead: Array) -> Array:
        all_compiled = isinstance(self.core, NumbaEngine) and isinstance(self.detector, Detector)
        run = compiled_for(switching_rule, BR) if all_compiled else switching_rule
        log = new_log(len(y))
        run(self.core, self.detector, self.rule, self._rows(X), y, self._rows(ahead), log)
        self.events += [
            Event(self.n_learnt + int(row), EVENT_KINDS[int(kind)], value)
            for row, kind, value in log.events[: log.n_events[0]].tolist()
        ]
        return log.predictions

    def _initial_head(self, width: int, rng: np.random.Generator) -> Array:
        head = np.zeros((self.schema.n_classes, width + 1))
        if self.initial_mode == Mode.OGD:
            head[:, :width] = rng.normal(0, (2 / width) ** 0.5, (len(head), width))
        return head


class RLSOnly(BR):
    """Frozen hidden layers under a least-squares head that is refitted on drift."""

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        depth: Depth = 5,
        width: Width = 256,
        ridge: Positive = 10.0,
        detector: Any = "hddm_a",
        engine: Engine = "numba",
        device: str = "cpu",
        backbone: Backbone = None,
    ) -> None:
        network: dict[str, Any] = {"engine": engine, "device": device, "backbone": backbone}
        network |= {"depth": depth, "width": width}
        super().__init__(schema, seed, delta=-math.inf, ridge=ridge, detector=detector, **network)


class OGDOnly(BR):
    """Gradient descent through all layers from the first sample."""

    initial_mode = Mode.OGD

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        lr: Positive = 0.001,
        depth: Depth = 5,
        width: Width = 256,
        engine: Engine = "numba",
        device: str = "cpu",
        backbone: Backbone = None,
    ) -> None:
        network: dict[str, Any] = {"engine": engine, "device": device, "backbone": backbone}
        super().__init__(schema, seed, lr=lr, depth=depth, width=width, detector="none", **network)
