"""A scaled-down δ study as one would glue it from torch, River, Optuna and MLflow.

`studies.py` times it against brstudy. It writes into the working directory.
"""

import os

import numpy as np
import optuna
import tests_path  # noqa: F401
import torch
import torch_loops
from river.drift.binary import HDDMA

from brstudy.streams.generators import LED, Sine

DELTAS, SEEDS, SAMPLES = [2, 5, 7, 10], 2, 10_000
STREAMS = {"sine": Sine(SAMPLES, 10_000), "led": LED(SAMPLES, 5_000)}


def br(X, y, n_classes, delta):
    """Yields whether each prediction was right."""
    network = torch_loops.MLP([X.shape[1], *[256] * 5], n_classes)
    for layer in network.layers:
        torch.nn.init.kaiming_normal_(layer.weight)
    rows, labels, targets = torch.tensor(X).float(), torch.tensor(y), torch.eye(n_classes).double()

    @torch.no_grad()
    def features(h):
        for layer in network.layers:
            h = layer(h).relu()
        return torch.nn.functional.pad(h, (0, 1), value=1).double()

    def fit(samples):
        Z = features(rows[samples])
        inverse = torch.linalg.inv(Z.T @ Z + 10 * torch.eye(257))
        return inverse, inverse @ Z.T @ targets[labels[samples]]

    (inverse, head), detector, warned, errors, in_rls = fit([]), HDDMA(), [], [], True
    for t, (x, label) in enumerate(zip(rows, labels, strict=True)):
        if in_rls:
            z = features(x)
            scores, product = z @ head, inverse @ z
            gain = product / (1 + z @ product)
            head.addr_(gain, targets[label] - scores)
            inverse.addr_(gain, product, alpha=-1)
        else:
            scores = network.step(x, label)
        errors.append(bool(scores.argmax() != label))
        yield not errors[-1]
        detector.update(errors[-1])
        warned = [*warned, t] if detector.warning_detected or detector.drift_detected else []
        if detector.drift_detected:
            (inverse, head), warned, errors, in_rls = fit(warned), [], [], True
        elif in_rls and len(errors) >= 500 and len(errors) % 100 == 0:
            in_rls = np.reshape(errors[-500:], (5, 100)).sum(axis=1).std() > delta
            network.head.load_state_dict({"weight": head[:-1].T, "bias": head[-1]})


def main():
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import mlflow

    torch.set_num_threads(1)
    mlflow.set_tracking_uri("sqlite:///mlflow.db")

    def objective(trial):
        name = trial.suggest_categorical("dataset", list(STREAMS))
        delta, accuracies = trial.suggest_categorical("delta", DELTAS), []
        for seed in range(SEEDS):
            torch.manual_seed(seed)
            X, y = STREAMS[name].arrays(seed)
            X = (X - X.mean(axis=0)) / X.std(axis=0)
            with mlflow.start_run():
                mlflow.log_params(trial.params | {"seed": seed})
                correct = np.array(list(br(X, y, STREAMS[name].schema.n_classes, delta)))
                for step, window in enumerate(correct.reshape(-1, 100)):
                    mlflow.log_metric("window_accuracy", window.mean(), step)
            accuracies.append(correct.mean())
        return np.mean(accuracies)

    sampler = optuna.samplers.GridSampler({"dataset": list(STREAMS), "delta": DELTAS})
    study = optuna.create_study(storage="sqlite:///optuna.db", sampler=sampler)
    study.optimize(objective, n_trials=len(STREAMS) * len(DELTAS))


if __name__ == "__main__":
    main()
