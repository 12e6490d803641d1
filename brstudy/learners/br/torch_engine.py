"""BR's numerical steps in torch, for any backbone on any device."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from brstudy.errors import UserError
from brstudy.kernels.forgetting import period_of
from brstudy.kernels.labels import LARGEST_ERROR, damping, is_amount
from brstudy.kernels.layers import Layers
from brstudy.schema import Array


class TorchEngine:
    """BR's network in torch.

    The backbone maps (rows, features) to (rows, units), and stays in evaluation mode.
    """

    def __init__(
        self,
        backbone: nn.Module,
        head: Array,
        ridge: float,
        forgetting: float,
        rate: float,
        device: str,
    ) -> None:
        try:
            self.device = torch.device(device)
            self.head = torch.tensor(head, device=self.device, requires_grad=True)
        except (RuntimeError, AssertionError) as error:
            reason = str(error).splitlines()[0]
            raise UserError(f"model.device={device} cannot be used: {reason}") from None
        self.backbone = backbone.to(self.device).eval()
        self.ridge = ridge
        self.rate = rate
        self.forgetting = forgetting
        self.period = period_of(forgetting)
        self.n_faded = 0
        self.inverse = self._identity() / ridge
        self.scores = np.zeros(len(head))

    @torch.no_grad()
    def classify(self, x: Array) -> int:
        return self._keep_scores(self.head @ self._features(x[None])[0])

    @torch.no_grad()
    def rls_step(self, rows: Array, label: Any) -> int:
        z = self._features(rows[:1])[0]
        scores = self.head @ z
        if self.forgetting < 1:
            self.inverse /= self.forgetting
        product = self.inverse @ z
        scale = (1 + z @ product).rsqrt()
        gain = product * scale
        residual = self._targets(np.array([label]))[0] - scores
        self.head.addr_(residual * scale, gain)
        self.inverse.addr_(gain, gain, alpha=-1)
        self.n_faded += 1
        if self.n_faded == self.period:
            self._renew_penalty()
        return self._keep_scores(scores)

    def ogd_step(self, x: Array, label: Any) -> int:
        z = self._features(x[None])[0]
        scores = self.head @ z
        if is_amount(label):
            target = self._targets(np.array([label]))[0]
            loss = nn.functional.huber_loss(scores, target, delta=LARGEST_ERROR)
            loss = loss / damping(self.rate, (z @ z).item(), self.head.square().sum().item())
        else:
            loss = -scores.log_softmax(0)[label]
        loss.backward()
        with torch.no_grad():
            for parameter in (self.head, *self.backbone.parameters()):
                if parameter.grad is not None:
                    parameter.sub_(parameter.grad, alpha=self.rate)
                    parameter.grad = None
        return self._keep_scores(scores)

    @torch.no_grad()
    def refit(self, X: Array, y: Array) -> None:
        Z = self._features(X)
        ages = torch.arange(len(Z) - 1, -1, -1, dtype=torch.float64, device=self.device)
        weighted = Z * (self.forgetting**ages)[:, None]
        self.n_faded = len(Z) % self.period
        gram = Z.T @ weighted + self.ridge * self.forgetting**self.n_faded * self._identity()
        self.inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(gram).L)
        self.head.copy_(self._targets(y).T @ weighted @ self.inverse)

    @torch.no_grad()
    def scale_head(self, factor: float) -> None:
        self.head *= factor

    def _renew_penalty(self) -> None:
        lost = self.ridge * (1 - self.forgetting**self.n_faded)
        shrinkage = torch.linalg.inv_ex(self._identity() + lost * self.inverse).inverse
        self.head.copy_(self.head @ shrinkage)
        inverse = self.inverse @ shrinkage
        self.inverse = (inverse + inverse.T) / 2  # forgetting would amplify any asymmetry
        self.n_faded = 0

    def _features(self, X: Array) -> Tensor:
        hidden = self.backbone(torch.tensor(X, device=self.device)).flatten(1).double()
        return nn.functional.pad(hidden, (0, 1), value=1.0)

    def _targets(self, y: Array) -> Tensor:
        """Return a row for each label: the quantity, or the class one-hot."""
        labels = torch.tensor(y, device=self.device)
        if labels.is_floating_point():
            return labels[:, None]
        return nn.functional.one_hot(labels, len(self.head)).double()

    def _identity(self) -> Tensor:
        return torch.eye(self.head.shape[1], dtype=torch.float64, device=self.device)

    def _keep_scores(self, scores: Tensor) -> int:
        """Keep `scores` as an array, and return the best class, or -1 on divergence."""
        self.scores = scores.detach().cpu().numpy()
        return int(self.scores.argmax()) if np.isfinite(self.scores).all() else -1


def as_module(layers: Layers) -> nn.Module:
    """Return `layers` as a torch module, so that both engines start from the same weights."""
    modules: list[nn.Module] = []
    for layer, (fan_in, width) in enumerate(zip(layers.sizes, layers.sizes[1:], strict=False)):
        linear = nn.utils.skip_init(nn.Linear, int(fan_in), int(width))
        weights = layers.weights[layers.first_row[layer] :][:fan_in, :width]
        biases = layers.biases[layer, :width]
        linear.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(biases)})
        modules += [linear, nn.ReLU()]
    return nn.Sequential(*modules)


def seeded_backbone(
    build: Callable[..., nn.Module], n_features: int, seed: int
) -> tuple[nn.Module, int]:
    """Build a user's backbone under `seed`, and return it with the number of its outputs."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        backbone = build(n_features=n_features).eval()
        return backbone, backbone(torch.zeros(1, n_features)).numel()
