"""BR one sample at a time, in float64, with River's detector and a fresh solve for every fit."""

import numpy as np
from river.drift.binary import HDDMA

from brstudy.kernels.scaler import new_scaler


def layer_weights(layers):
    """Copies of a kernel network's (weights, biases), without padding."""
    return [
        (
            layers.weights[start : start + fan_in, :width].astype(float),
            layers.biases[layer, :width].astype(float),
        )
        for layer, (start, fan_in, width) in enumerate(
            zip(layers.first_row, layers.sizes, layers.sizes[1:], strict=False)
        )
    ]


def standardised(X):
    """The scaler's own output: `tests/features` checks that against plain NumPy."""
    scaler, rows = new_scaler(X.shape[1]), np.zeros_like(X)
    for x, out in zip(X, rows, strict=True):
        scaler.scale_row(x, out)
        scaler.observe(x)
    return rows


def naive_br(X, y, layers, n_classes, delta, lr, block_size, n_blocks, ridge=10.0, spread=np.std):
    def levels(x):
        values = [x]
        for weights, biases in layers:
            values.append(np.maximum(values[-1] @ weights + biases, 0))
        return values

    def fit(samples):
        Z = np.array([[*levels(X[t])[-1], 1] for t in samples])
        gram = Z.T @ Z + ridge * np.eye(Z.shape[1])
        return gram, Z.T @ np.eye(n_classes)[y[samples]]

    size = len(layers[-1][1]) + 1
    gram, moments = ridge * np.eye(size), np.zeros((size, n_classes))
    head, detector, mode = moments.copy(), HDDMA(), "rls"
    predictions, events, warned, errors = [], [], [], []
    for t, target in enumerate(np.eye(n_classes)[y]):
        values = levels(X[t])
        z = np.append(values[-1], 1)
        scores = z @ head
        predictions.append(scores.argmax())

        if mode == "rls":
            gram, moments = gram + np.outer(z, z), moments + np.outer(z, target)
            head = np.linalg.solve(gram, moments)
        else:
            error = np.exp(scores) / np.exp(scores).sum() - target
            gradient, head = head[:-1] @ error, head - lr * np.outer(z, error)
            for level, (weights, biases) in reversed(list(enumerate(layers))):
                at_sums = gradient * (values[level + 1] > 0)
                gradient = weights @ at_sums
                weights -= lr * np.outer(values[level], at_sums)
                biases -= lr * at_sums

        detector.update(bool(predictions[-1] != y[t]))
        if detector.drift_detected:
            gram, moments = fit([*warned, t])
            head = np.linalg.solve(gram, moments)
            events += [(t, "drift", len(warned) + 1)] + [(t, "switch_to_rls", 0)] * (mode == "ogd")
            mode, warned, errors = "rls", [], []
            continue
        warned = [*warned, t] if detector.warning_detected else []
        events += [(t, "warning", 0)] * (len(warned) == 1)

        errors.append(predictions[-1] != y[t])
        if mode == "rls" and len(errors) % block_size == 0 and len(errors) >= block_size * n_blocks:
            rates = 100 * np.reshape(errors, (-1, block_size))[-n_blocks:].mean(axis=1)
            if spread(rates) <= delta + 1e-9:
                mode = "ogd"
                events.append((t, "switch_to_ogd", spread(rates)))
    return np.array(predictions), events
