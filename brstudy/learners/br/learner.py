"""BR, and its two halves: the same network held in one mode."""

import math
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from brstudy.errors import UserError
from brstudy.kernels.distributions import LEAST_SQUARES, LOGITS
from brstudy.kernels.layers import random_layers
from brstudy.kernels.rls import new_rls
from brstudy.learners.br import defaults
from brstudy.learners.br.numba_engine import NumbaEngine, numba_engine
from brstudy.learners.br.switching import (
    MODES,
    OGD,
    logged_events,
    new_log,
    new_rule,
    switching_rule,
)
from brstudy.learners.detectors import Detector, new_detector
from brstudy.learners.steps import Steps
from brstudy.learners.templates.compiled import CompiledLearner, compiled_for
from brstudy.schema import Array, Schema, State
from brstudy.support.settings import Depth, NonNegative, Positive, Size, Width

Engine = Literal["numba", "torch"]
Backbone = Callable[..., Any] | None


class BR(CompiledLearner):
    """Recursive least squares on the head after a drift, gradient descent once stable."""

    mode_names = MODES
    initial_mode: str = "rls"

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        delta: NonNegative = defaults.DELTA,
        lr: Positive = defaults.LR,
        block_size: Size = defaults.BLOCK_SIZE,
        n_blocks: Size = defaults.N_BLOCKS,
        depth: Depth = defaults.DEPTH,
        width: Width = defaults.WIDTH,
        ridge: Positive = defaults.RIDGE,
        detector: Any = defaults.DETECTOR,
        stability: Literal["std", "variance"] = defaults.STABILITY,
        calibrate: bool = defaults.CALIBRATE,
        engine: Engine = defaults.ENGINE,
        device: str = defaults.DEVICE,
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
        from brstudy.learners.br.torch_engine import TorchEngine, as_module, seeded_backbone

        if backbone is None:
            module = as_module(layers)
        else:
            module, width = seeded_backbone(backbone, schema.n_features, seed)
        self.core = TorchEngine(module, self._initial_head(width, rng), ridge, lr, device)

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        all_compiled = isinstance(self.core, NumbaEngine) and isinstance(self.detector, Detector)
        run = compiled_for(switching_rule, BR).call if all_compiled else switching_rule
        log = new_log(len(X), len(told), self.schema.n_classes)
        run(self.core, self.detector, self.rule, steps, X, told, log)
        self.events += logged_events(log, self.n_learnt)
        self._latest_modes = log.modes
        return log.scores

    def _score_kinds(self, n_rows: int) -> Array:
        return np.where(self._latest_modes == OGD, LOGITS, LEAST_SQUARES).astype(np.uint8)

    def state(self) -> State:
        assert isinstance(self.detector, Detector)
        return super().state() | {"detector": self.detector.state(), "rule": self.rule.state()}

    @classmethod
    def needs_code(cls, settings: Mapping[str, Any]) -> str | None:
        if settings.get("engine") == "torch":
            return "the torch engine"
        detector = settings.get("detector")
        return detector if isinstance(detector, str) and "." in detector else None

    def _initial_head(self, width: int, rng: np.random.Generator) -> Array:
        head = np.zeros((self.schema.n_classes, width + 1))
        if self.initial_mode == "ogd":
            head[:, :width] = rng.normal(0, (2 / width) ** 0.5, (len(head), width))
        return head


class RLSOnly(BR):
    """Frozen hidden layers under a least-squares head that is refitted on drift."""

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        depth: Depth = defaults.DEPTH,
        width: Width = defaults.WIDTH,
        ridge: Positive = defaults.RIDGE,
        detector: Any = defaults.DETECTOR,
        engine: Engine = defaults.ENGINE,
        device: str = defaults.DEVICE,
        backbone: Backbone = None,
    ) -> None:
        network: dict[str, Any] = {"engine": engine, "device": device, "backbone": backbone}
        network |= {"depth": depth, "width": width}
        super().__init__(schema, seed, delta=-math.inf, ridge=ridge, detector=detector, **network)


class OGDOnly(BR):
    """Gradient descent through all layers from the first sample."""

    initial_mode = "ogd"

    def __init__(
        self,
        schema: Schema,
        seed: int = 0,
        lr: Positive = defaults.LR,
        depth: Depth = defaults.DEPTH,
        width: Width = defaults.WIDTH,
        engine: Engine = defaults.ENGINE,
        device: str = defaults.DEVICE,
        backbone: Backbone = None,
    ) -> None:
        network: dict[str, Any] = {"engine": engine, "device": device, "backbone": backbone}
        super().__init__(schema, seed, lr=lr, depth=depth, width=width, detector="none", **network)
