"""Scores CapyMOA's Adaptive Random Forest and SAM-kNN on brstudy's own streams.

Needs the `moa` extra and Java. Scores are appended to reports/peers.csv as they
arrive, and a rerun adds only what is missing. `abr_targets.py` sets ABR beside them.
"""

import argparse
import csv
import time
from pathlib import Path
from pkgutil import resolve_name

import yaml

from brstudy.support.paths import bundled

PAPER_STREAMS = ["sine", "led", "rbf", "waveform", "stagger", "weather", "electricity"]
NEW_STREAMS = [
    *("sea", "sea_imbalanced", "hyperplane", "hyperplane_short", "agrawal", "moving_rbf"),
    *("sine_gradual", "led_gradual", "rbf_recurring", "rbf_many_classes", "waveform_runs"),
    *("led_runs", "regions"),
]
SCORES = Path("reports/peers.csv")


def bundled_stream(name):
    settings = yaml.safe_load((bundled("conf") / "dataset" / f"{name}.yaml").read_text())
    return resolve_name(settings.pop("_target_"))(**settings)


def score_peer(peer, X, y, seed):
    """Prequential accuracy and samples per second, on one core."""
    from capymoa.classifier import AdaptiveRandomForestClassifier, SAMkNN
    from capymoa.stream import NumpyStream

    if peer == "sam_knn":  # distances need a common scale; looking ahead only helps the peer
        X = (X - X.mean(axis=0)) / X.std(axis=0)
    stream = NumpyStream(X, y)
    build = {"arf_100": AdaptiveRandomForestClassifier, "sam_knn": SAMkNN}[peer]
    learner = build(stream.get_schema(), random_seed=seed + 1)
    correct, seconds = 0, 0.0
    for instance in stream:
        start = time.perf_counter()
        correct += (learner.predict(instance) or 0) == instance.y_index
        learner.train(instance)
        seconds += time.perf_counter() - start
    return correct / len(y), len(y) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = parser.parse_args().seeds
    SCORES.parent.mkdir(exist_ok=True)
    if not SCORES.exists():
        SCORES.write_text("dataset,model,seed,accuracy\n")
    done = {tuple(row[:3]) for row in csv.reader(SCORES.read_text().splitlines())}
    jobs = [(name, "arf_100") for name in NEW_STREAMS + PAPER_STREAMS]
    jobs += [(name, "sam_knn") for name in NEW_STREAMS]
    for seed in range(seeds):
        for name, peer in jobs:
            if (name, peer, str(seed)) not in done:
                accuracy, speed = score_peer(peer, *bundled_stream(name).arrays(seed), seed)
                print(f"{name} {peer} seed {seed}: {accuracy:.2%}, {speed:,.0f}/s", flush=True)
                with SCORES.open("a") as file:
                    print(name, peer, seed, accuracy, sep=",", file=file)


if __name__ == "__main__":
    main()
