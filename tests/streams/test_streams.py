import functools
import gzip
import hashlib
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from helpers import ROOT
from river.datasets import synth

from brstudy.config.catalog import config_files
from brstudy.config.loader import Loader
from brstudy.errors import DataUnavailable, UserError
from brstudy.streams import generators as g
from brstudy.streams.downloads import PublicFile
from brstudy.streams.public import Abalone
from brstudy.support.building import build, resolve

CONFIGS = {name: Loader(ROOT).option("dataset", name) for name in config_files("dataset", ROOT)}
PUBLIC = [resolve(c["_target_"]) for c in CONFIGS.values() if ".public." in c["_target_"]]
GENERATED = [name for name, config in CONFIGS.items() if ".generators." in config["_target_"]]


@pytest.fixture(params=["abrupt", "gradual", "incremental", "recurring"])
def drift(request):
    return request.param


@pytest.fixture(params=GENERATED)
def generator(request, drift):
    """A function that builds each bundled generator, under each kind of drift, at a length."""
    settings = {"concept_length": 1000, "drift": drift, "drift_width": 200}
    return lambda n_samples: build(CONFIGS[request.param] | settings | {"n_samples": n_samples})


def test_a_generator_follows_its_schema(generator):
    stream = generator(3000)
    X, y = stream.arrays(1)
    assert X.shape == (3000, stream.schema.n_features)
    assert np.array_equal(stream.schema.target.checked(y), y)


def test_a_generator_drifts_after_each_concept_length(generator):
    assert list(generator(3000).drift_points) == [1000, 2000]


def test_a_short_stream_is_the_start_of_a_long_one(generator):
    X, y = generator(3000).arrays(1)
    short_X, short_y = generator(2100).arrays(1)
    assert (short_X == X[:2100]).all()
    assert (short_y == y[:2100]).all()


def test_another_seed_gives_other_samples(generator):
    stream = generator(3000)
    assert (stream.arrays(2)[0] != stream.arrays(1)[0]).any()


def test_sine_changes_exactly_at_its_drift_points():
    X, y = g.Sine(400, 100).arrays(0)
    slow, fast = X[:, 1] < np.sin(X[:, 0]), X[:, 1] < 0.5 + 0.3 * np.sin(3 * np.pi * X[:, 0])
    assert (y == np.r_[slow[:100], ~slow[100:200], fast[200:300], ~fast[300:]]).all()


def slow_sine(drift):
    """Return the rows of a stream with one slow drift, and whether each has the new concept."""
    X, y = g.Sine(20_000, 10_000, drift, drift_width=8000).arrays(0)
    return X, y != (X[:, 1] < np.sin(X[:, 0]))


@pytest.mark.parametrize("drift", ["gradual", "incremental"])
def test_a_slow_drift_takes_over_linearly(drift):
    _, is_new = slow_sine(drift)
    shares = is_new[8000:].reshape(6, -1).mean(axis=1)
    assert shares == pytest.approx([0, 0.125, 0.375, 0.625, 0.875, 1], abs=0.04)


@pytest.mark.parametrize("drift", ["gradual", "incremental"])
def test_only_an_incremental_drift_spreads_across_the_input_space(drift):
    X, is_new = slow_sine(drift)
    by_place = abs(np.corrcoef(is_new[13_000:15_000], X[13_000:15_000, 0])[0, 1]) > 0.5
    assert by_place == (drift == "incremental")


def test_recurring_concepts_return():
    X, y = g.Hyperplane(3000, 1000, "recurring", n_concepts=2).arrays(0)
    planes = [
        np.linalg.lstsq(X[i : i + 1000] - 0.5, y[i : i + 1000] - 0.5)[0] for i in (0, 1000, 2000)
    ]
    assert np.corrcoef(planes)[0, 2] > 0.97 > np.corrcoef(planes)[0, 1]


def test_label_noise_changes_its_share_of_the_labels():
    X, y = g.SEA(5000, label_noise=0.1).arrays(0)
    assert (y != (X[:, 0] + X[:, 1] > 8)).mean() == pytest.approx(0.1, abs=0.015)


def test_imbalance_thins_the_last_class():
    counts = np.bincount(g.Hyperplane(20_000, imbalance=10).arrays(0)[1])
    assert counts[0] / counts[1] == pytest.approx(10, rel=0.1)


def test_runs_of_one_class_have_their_mean_length():
    y = g.LED(20_000, run_length=10).arrays(0)[1]
    assert len(y) / np.count_nonzero(np.diff(y)) == pytest.approx(10.5, rel=0.15)


@pytest.mark.parametrize(("noise", "best"), [(0.02, 0.946), (0.1, 0.740)])
def test_the_best_accuracy_on_led_is_the_known_one(noise, best):
    X, y = g.LED(40_000, 40_000, noise=noise).arrays(0)
    clean, labels = g.LED(200, noise=0).arrays(0)
    digits = np.array([clean[labels == digit][0, :7] for digit in range(10)])
    nearest = np.abs(X[:, None, :7] - digits).sum(axis=2).argmin(axis=1)
    assert (nearest == y).mean() == pytest.approx(best, abs=0.006)


@pytest.mark.parametrize("rule", range(4))  # River's fifth tests the salary where the loan is meant
def test_agrawals_rules_are_rivers(rule):
    X, y = zip(*synth.Agrawal(classification_function=rule, seed=0).take(2000), strict=True)
    labels = g.Agrawal().rules(np.array([list(x.values()) for x in X]))[rule]
    assert (labels == y).mean() > 0.99 or (labels != y).mean() > 0.99


def test_waveform_has_rivers_class_means():
    X, y = g.Waveform(6000, 6000).arrays(0)
    rows, labels = zip(*synth.Waveform(seed=0).take(6000), strict=True)
    theirs = np.array([list(row.values()) for row in rows])
    peers = [theirs[np.array(labels) == c].mean(axis=0) for c in range(3)]
    for c in range(3):
        assert min(np.abs(X[y == c].mean(axis=0) - mean).max() for mean in peers) < 0.3


@pytest.mark.parametrize("stream", PUBLIC)
def test_public_streams_match_their_declared_shape(real_data, stream):
    X, y = stream().arrays()
    assert X.shape == (stream.n_samples, stream.schema.n_features)
    if not stream.schema.is_quantity:
        assert list(np.unique(y)) == list(range(stream.schema.n_classes))


@pytest.fixture
def site(tmp_path, monkeypatch):
    folder = tmp_path / "site"
    folder.mkdir()
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("BRSTUDY_DATA_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("BRSTUDY_CACHE_DIR", str(tmp_path / "cache"))
        yield folder
        server.shutdown()


FILE = PublicFile("data.gz", "http://127.0.0.1:9", hashlib.sha256(b"1,2,3").hexdigest())


def test_a_download_is_unpacked(site):
    (site / "data.gz").write_bytes(gzip.compress(b"1,2,3", 1))
    assert FILE.read() == b"1,2,3"


def test_a_file_is_downloaded_only_once(site):
    (site / "data.gz").write_bytes(gzip.compress(b"1,2,3", 1))
    FILE.read()
    (site / "data.gz").unlink()
    assert FILE.read() == b"1,2,3"


def test_a_failed_download_is_not_kept(site):
    with pytest.raises(DataUnavailable, match="download failed"):
        FILE.read()
    assert not (site.parent / "cache").exists()


def test_a_download_with_the_wrong_checksum_is_not_kept(site):
    (site / "data.gz").write_bytes(gzip.compress(b"1,2,4"))
    with pytest.raises(DataUnavailable, match="wrong checksum"):
        FILE.read()
    assert not (site.parent / "cache").exists()


def test_a_supplied_file_is_checked(tmp_path, monkeypatch):
    (tmp_path / "data.gz").write_bytes(b"something else")
    monkeypatch.setenv("BRSTUDY_DATA_DIR", str(tmp_path))
    with pytest.raises(UserError, match="not the published file"):
        FILE.read()


def test_a_supplied_file_may_be_zipped_in_a_folder_below(tmp_path, monkeypatch):
    (tmp_path / "tables").mkdir()
    with zipfile.ZipFile(tmp_path / "tables/data.arff.zip", "w") as archive:
        archive.writestr("data.arff", "1,2,3")
    monkeypatch.setenv("BRSTUDY_DATA_DIR", str(tmp_path))
    assert PublicFile("data.arff", FILE.site, FILE.sha256).read() == b"1,2,3"
    with pytest.raises(UserError, match="not the published file"):
        PublicFile("data.arff", FILE.site, "0" * 64).read()


def test_a_regression_file_is_downloaded_as_plain_arff(real_data, site, monkeypatch):
    (site / "abalone.arff").write_bytes(Abalone.files[0].read())
    monkeypatch.delenv("BRSTUDY_DATA_DIR")
    X, y = Abalone().arrays()
    assert y.dtype == np.float64 and y[:2].tolist() == [15, 7]
    assert len(np.unique(np.c_[X, y], axis=0)) == len(y) - 800
