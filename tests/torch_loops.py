"""Plain per-sample torch loops: the tests' check on gradients, and the benchmarks' peers."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn.functional import cross_entropy


def linears(sizes):
    return nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))


class MLP(nn.Module):
    def __init__(self, sizes, n_classes, lr=0.001):
        super().__init__()
        self.layers, self.head = linears(sizes), nn.Linear(sizes[-1], n_classes)
        self.optimiser = torch.optim.SGD(self.parameters(), lr)

    def step(self, x, label):
        for layer in self.layers:
            x = layer(x).relu()
        logits = self.head(x)
        self.optimiser.zero_grad()
        cross_entropy(logits, label).backward()
        self.optimiser.step()
        return logits


class HBP(nn.Module):
    def __init__(self, sizes, n_classes, lr=0.001, discount=0.99, smoothing=0.2):
        super().__init__()
        self.layers = linears(sizes)
        self.heads = nn.ModuleList(nn.Linear(size, n_classes) for size in sizes)
        self.shares = torch.full([len(sizes)], 1 / len(sizes))
        self.discount, self.floor = discount, smoothing / len(self.layers)
        self.optimiser = torch.optim.SGD(self.parameters(), lr)

    def step(self, x, label):
        levels = [x]
        for layer in self.layers:
            levels.append(layer(levels[-1]).relu())
        logits = torch.stack([head(h) for head, h in zip(self.heads, levels, strict=True)])
        losses = -logits.log_softmax(1)[:, label]
        self.optimiser.zero_grad()
        (self.shares @ losses).backward()
        self.optimiser.step()
        with torch.no_grad():
            scores = self.shares @ logits.softmax(1)
            scaled = (losses - losses.min()) / (losses.max() - losses.min()).clamp(min=1e-30)
            shares = (self.shares * self.discount**scaled).clamp(min=self.floor)
            self.shares = shares / shares.sum()
        return scores


class IADM(nn.Module):
    def __init__(self, sizes, n_classes, lr=0.001, penalty=1.0, stage=5000, train_attention=True):
        super().__init__()
        self.layers = linears(sizes)
        self.heads = nn.ModuleList(nn.Linear(size, n_classes) for size in sizes[1:])
        self.attention = linears([n_classes, 50, 50, 1])
        self.lr, self.penalty, self.stage, self.trained = lr, penalty, stage, train_attention
        self.guarded = [  # layer, θ, θ*, F, and the sum of F over stages
            (depth, theta, *torch.zeros(3, *theta.shape))
            for depth, pair in enumerate(zip(self.layers, self.heads, strict=True))
            for module in pair
            for theta in module.parameters()
        ]
        self.n_seen = 0

    def step(self, x, label):
        n_stages, age = divmod(self.n_seen, self.stage)
        self.n_seen += 1
        self.lr *= 0.9 if n_stages and age == self.stage // 2 else 1
        outputs = []
        for layer, head in zip(self.layers, self.heads, strict=True):
            x = layer(x).relu()
            outputs.append(head(x))
        logits, (first, second, last) = torch.stack(outputs), self.attention
        scores = last(second(first(logits).relu()).relu())[:, 0]
        if not self.trained:
            scores = ((scores - scores.min()) / (scores.max() - scores.min())).detach()
        shares = scores.softmax(0)
        mixed = shares @ logits
        loss = cross_entropy(mixed, label)
        for _, theta, anchor, _, total in self.guarded if n_stages else []:
            loss = loss + self.penalty / n_stages * (total * (theta - anchor) ** 2).sum()
        self.zero_grad()
        loss.backward()
        with torch.no_grad():
            for theta in self.parameters():
                if theta.grad is not None:
                    theta.sub_(theta.grad, alpha=self.lr)
            for depth, theta, anchor, fisher, total in self.guarded:
                fisher.mul_(0.99).addcmul_(theta.grad, theta.grad, value=0.01)
                if age + 1 == self.stage:
                    total.add_(10 * shares[depth] * fisher)
                    anchor.copy_(theta)
                    fisher.zero_()
        return mixed


def run(network, X, y):
    """Predict and then learn each sample, and return the predictions."""
    rows, labels = torch.tensor(X, dtype=torch.float32), torch.tensor(y)
    return [network.step(x, label).argmax().item() for x, label in zip(rows, labels, strict=True)]
