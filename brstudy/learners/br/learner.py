"""BR, and the two learners that hold its network in one mode."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Le

from brstudy.errors import UserError
from brstudy.kernels.calls import Specialised, are_same
from brstudy.kernels.distributions import LEAST_SQUARES, LOGITS
from brstudy.kernels.forgetting import new_forgetting
from brstudy.kernels.jit import is_compiled, require_callable_from_python
from brstudy.kernels.layers import random_layers
from brstudy.kernels.rls import new_rls
from brstudy.learners.base import Event, EventKind
from brstudy.learners.br import defaults
from brstudy.learners.br.numba_engine import numba_engine
from brstudy.learners.br.switch import new_switch, says_stable
from brstudy.learners.br.switching import (
    MODES,
    OGD,
    RuleOutput,
    errors_by_block,
    new_rule,
    new_rule_output,
    pausing_at_every_block,
    switching_rule,
    take_events,
)
from brstudy.learners.detectors import Detector, new_detector
from brstudy.learners.steps import NONE, Steps
from brstudy.learners.templates.compiled import CompiledLearner
from brstudy.schema import Array, Classes, Quantity, Schema, State
from brstudy.support.libraries import require_library
from brstudy.support.settings import Depth, NonNegative, Positive, Size, Width

ForgettingFactor = Annotated[float, Ge(0.5), Le(1)]
EngineName = Literal["numba", "torch"]
Backbone = Callable[..., Any] | None


class BR(CompiledLearner):
    """Recursive least squares on the head after a drift, gradient descent once stable."""

    targets = (Classes, Quantity)
    mode_names = MODES
    initial_mode: str = "rls"
    mistaken_methods = CompiledLearner.mistaken_methods | dict.fromkeys(
        ["is_stable", "on_drift"], "Put it into a brstudy.Switch, and give that as model.switch."
    )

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
        engine: EngineName = defaults.ENGINE,
        device: str = defaults.DEVICE,
        backbone: Backbone = None,
        forgetting: ForgettingFactor = defaults.FORGETTING,
        switch: Any = None,
    ) -> None:
        super().__init__(schema, seed)
        self.detector = new_detector(detector, seed)
        calibrate = bool(calibrate) and not schema.is_quantity  # its two modes share one scale
        options = {"use_variance": stability == "variance", "calibrate": calibrate}
        self.rule = new_rule(schema, self.initial_mode, delta, block_size, n_blocks, **options)
        self._switch = None
        if switch is not None:
            self._switch = new_switch(switch, self._diagnostics)
            self.rule = pausing_at_every_block(self.rule)

        rng = np.random.default_rng(seed)
        layers = random_layers(schema.n_features, [width] * depth, rng)
        if engine == "numba":
            if backbone is not None or device != "cpu":
                raise UserError("model.backbone and model.device need model.engine=torch.")
            head = new_rls(width + 1, schema.n_scores, ridge)
            head.weights[:, : width + 1] = self._initial_head(width, rng)
            self.core = numba_engine(layers, head, new_forgetting(forgetting), lr)
        else:
            require_library("torch", "model.engine=torch")
            from brstudy.learners.br.torch_engine import TorchEngine, as_module, seeded_backbone

            if backbone is None:
                module = as_module(layers)
            else:
                module, width = seeded_backbone(backbone, schema.n_features, seed)
            weights = self._initial_head(width, rng)
            self.core = TorchEngine(module, weights, ridge, forgetting, lr, device)
        self.lr, self.delta = lr, delta
        self._read_once = {"block_size": block_size, "n_blocks": n_blocks, "ridge": ridge}
        self._read_once |= {"depth": depth, "width": width, "forgetting": forgetting}

    def __setattr__(self, name: str, value: Any) -> None:
        """Follow a change of `lr` or `delta`, and refuse one of a setting that is read once."""
        settings = vars(self).get("_read_once")
        if settings is not None:
            if name == "lr" and value != self.lr:
                self._set_rate(float(value))
            elif name == "delta" and value != self.delta and self._switch is None:
                self.rule = self.rule._replace(delta=float(value))
            elif name in settings and value != settings[name]:
                raise UserError(
                    f"{type(self).__name__} sets self.{name}, which BR reads only once. Pass it to "
                    "super().__init__ instead, or choose another name."
                )
        super().__setattr__(name, value)

    def _set_rate(self, rate: float) -> None:
        if isinstance(self.core, tuple):
            self.core = self.core._replace(rate=rate)  # type: ignore[attr-defined]
        else:
            self.core.rate = rate

    def _score(self, steps: Steps, X: Array, told: Array, memos: Array) -> Array:
        run = self._rule_to_run()
        output = new_rule_output(len(X), len(told), self.schema.n_scores)
        first_step = 0
        while True:
            step, stability = run(steps, first_step, X, told, output)
            if output.n_events[0]:
                self._keep_events(output)
            if step == NONE:
                break
            self._consider_switch(self.n_learnt + int(steps.tells[step]), stability)
            first_step = step + 1
        self._latest_modes = output.modes
        return output.scores

    def _rule_to_run(self) -> Callable[..., tuple[int, float]]:
        """Return the switching rule: as a kernel if all its parts are compiled, else as Python."""
        parts = self.core, self.detector, self.rule
        if are_same(parts, self._kernel.parts) or all(map(is_compiled, parts)):
            return partial(self._kernel.call, parts)
        for part in parts:
            require_callable_from_python(part)
        return partial(switching_rule, *parts)

    @cached_property
    def _kernel(self) -> Specialised:
        return Specialised(switching_rule, BR)

    def _keep_events(self, output: RuleOutput) -> None:
        for event in take_events(output, self.n_learnt):
            self.events.append(event)
            if self._switch is not None and event.kind == EventKind.DRIFT:
                self._diagnostics.move_to(event.sample)
                self._switch.on_drift()

    def _consider_switch(self, sample: int, stability: float) -> None:
        if self._switch is not None:
            self._diagnostics.move_to(sample)
            if not says_stable(self._switch, errors_by_block(self.rule)):
                return
        if self.rule.calibrate:
            self.core.scale_head(self.rule.calibration())
        self.rule.mode[0] = OGD
        self.events.append(Event(sample, EventKind.SWITCH, stability, "ogd"))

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

    @classmethod
    def libraries(cls, settings: Mapping[str, Any]) -> list[str]:
        names = []
        if settings.get("engine") == "torch":
            names.append("torch")
        if str(settings.get("detector")).startswith("river."):
            names.append("river")
        return names

    @classmethod
    def looks_for_drift(cls, settings: Mapping[str, Any]) -> bool:
        return settings.get("detector") not in (None, "none")

    @classmethod
    def unused_settings(cls, settings: Mapping[str, Any]) -> list[str]:
        return ["delta", "stability"] if settings.get("switch") else []

    def _initial_head(self, width: int, rng: np.random.Generator) -> Array:
        head = np.zeros((self.schema.n_scores, width + 1))
        if self.initial_mode == "ogd":
            head[:, :width] = rng.normal(0, (2 / width) ** 0.5, (len(head), width))
            if self.schema.is_quantity:  # its random answers would be larger than the labels
                head /= 10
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
        engine: EngineName = defaults.ENGINE,
        device: str = defaults.DEVICE,
        backbone: Backbone = None,
        forgetting: ForgettingFactor = defaults.FORGETTING,
    ) -> None:
        network: dict[str, Any] = {"engine": engine, "device": device, "backbone": backbone}
        network |= {"depth": depth, "width": width, "forgetting": forgetting}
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
        engine: EngineName = defaults.ENGINE,
        device: str = defaults.DEVICE,
        backbone: Backbone = None,
    ) -> None:
        network: dict[str, Any] = {"engine": engine, "device": device, "backbone": backbone}
        super().__init__(schema, seed, lr=lr, depth=depth, width=width, detector="none", **network)
