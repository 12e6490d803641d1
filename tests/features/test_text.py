"""Free text, from its cells to what a learner makes of it."""

import numpy as np
import pandas as pd
import pytest
from helpers import texts_and_labels, tosses_frame
from scipy.special import logit, softmax

from brstudy import from_frame
from brstudy.evaluation.prequential import run_prequential
from brstudy.evaluation.trainer import TrainerSettings
from brstudy.features import text
from brstudy.features.maker import FeatureMaker
from brstudy.features.pipeline import Pipeline
from brstudy.features.settings import FeatureSettings
from brstudy.learners.linear import Linear
from brstudy.learners.steps import Steps
from brstudy.schema import MAX_TERMS
from brstudy.tabular.text import MAX_CHARACTERS, TextColumn

SCRIPTS = {
    "Latin": ("abcdefghijklmnopqrstuvwxyz", " "),
    "Cyrillic": ("абвгдежзиклмнопрстуфхцчшэюя", " "),
    "Arabic": ("ابتثجحخدذرزسشصضطظعغفقكلمنهوي", " "),
    "Devanagari": ("कखगघचछजझटठडढतथदधनपफबािीुूे", " "),
    "Han": ("".join(map(chr, range(0x4E00, 0x4F00))), ""),
    "Thai": ("".join(map(chr, range(0x0E01, 0x0E2F))), ""),
}


def terms(value):
    return set(TextColumn("note").read_many([value])[0].tolist()) - {0}


def stream_of(texts, labels, **settings):
    return from_frame(pd.DataFrame({"note": texts, "mood": labels}), "mood", **settings)


def hits(stream):
    trace = run_prequential(Pipeline.of(Linear, stream.schema), stream, 0, TrainerSettings())
    return trace.predictions == trace.labels


def test_a_text_has_its_words_their_starts_their_pairs_and_itself():
    n_words, n_starts, n_pairs = 4, 1, 6  # the first and the last word pair with the text's ends
    assert len(terms("so so delayed, sir")) == 1 + n_words + n_starts + n_pairs + 1


@pytest.mark.parametrize("other", ["CAFÉ  closed\n", "cafe\u0301 closed", "ｃａｆé\u00a0closed"])
def test_case_spacing_and_encoding_change_no_term(other):
    assert terms(other) == terms("café closed")


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, "NA", "null"])
def test_a_gap_is_an_empty_text_however_pandas_reads_it(gap):
    assert terms(gap) == terms("")


def test_a_long_cell_is_read_only_up_to_the_limits():
    long = " ".join(f"w{number}" for number in range(1_000_000))
    assert terms(long) == terms(long[:MAX_CHARACTERS]) and len(terms(long)) == MAX_TERMS


def test_a_lone_surrogate_is_no_error():
    assert terms("fine \ud800") > terms("fine") & terms("fine too")


def test_a_file_and_a_request_give_the_same_terms():
    texts, labels = texts_and_labels(200)
    stream = stream_of(texts, labels)
    rows = [{"note": each} for each in texts]
    expected = next(stream.batches(0)).rows.terms
    assert np.array_equal(stream.encoder().encode(rows).terms, expected)
    assert np.array_equal(stream.encoder().encode(rows[7]).terms, expected[7:8])


def test_the_steady_model_is_adagrad():
    batch = next((stream := stream_of(*texts_and_labels(300))).batches(0))
    maker = FeatureMaker(stream.schema, FeatureSettings())
    found, _ = maker.make(Steps.prompt(batch.labels), batch.rows, standardise=False)

    weights, squares = np.zeros((2, text.MOST_SLOTS, 3))
    expected = []
    for padded, label in zip(batch.rows.terms, batch.labels, strict=True):
        slots = padded[padded > 0] % text.MOST_SLOTS
        shares = softmax(weights[slots].sum(axis=0) / np.sqrt(len(slots)))
        expected.append(logit(shares[1]))
        gradient = (shares - np.eye(3)[label]) / np.sqrt(len(slots))
        squares[slots] += gradient**2
        weights[slots] -= (
            text.RATES[text.STEADY] * gradient / np.sqrt(text.FIRST_SQUARES[0] + squares[slots])
        )
    assert list(found[:, text.STEADY]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("script", SCRIPTS)
def test_text_is_found_and_learnt_in_any_script(script):
    assert hits(stream_of(*texts_and_labels(1500, 0, *SCRIPTS[script])))[-500:].mean() > 0.9


def test_words_that_change_their_meaning_are_learnt_anew():
    texts, labels = texts_and_labels(7000)
    labels[6000:] = np.where(labels[6000:] == "calm", "angry", "calm")
    assert hits(stream_of(texts, labels))[-500:].mean() > 0.85


def test_words_that_say_nothing_give_chance():
    texts, labels = texts_and_labels(2000)
    assert hits(stream_of(texts, np.random.default_rng(1).permutation(labels))).mean() < 0.54


RANDOM = np.random.default_rng(0).integers(2**62, size=400).tolist()
IDS = {
    "hashes": [f"{number:x}" for number in RANDOM],
    "uuids": [f"{n % 2**32:08x}-{n % 65_521:04x}-4abc-beef-{n >> 16:012x}" for n in RANDOM],
    "addresses": [f"user.{number % 10**6}@mail.example.org" for number in RANDOM],
    "links": [f"https://example.org/shop/item/{number:x}" for number in RANDOM],
    "references": [f"Order {number % 10**7} of {number % 9973}" for number in RANDOM],
}


@pytest.mark.parametrize("kind", IDS)
def test_ids_and_hashes_are_left_out(kind):
    stream = from_frame(tosses_frame(400).assign(key=IDS[kind]), "state")
    assert stream.schema.n_texts == 0 and "key (an id" in "".join(stream.notes())


SENTENCES = texts_and_labels(400)[0]
TEXTS = {
    "two words": [" ".join(each.split()[:2]) for each in SENTENCES],
    "log lines": [
        f"ts={n} level=warn event={s[:3]}" for n, s in zip(RANDOM, SENTENCES, strict=True)
    ],
    "mostly a placeholder": np.where(np.arange(400) % 4, "N/A", SENTENCES),
}


@pytest.mark.parametrize("kind", TEXTS)
def test_text_is_found_in_other_forms_than_sentences(kind):
    assert from_frame(tosses_frame(400).assign(note=TEXTS[kind]), "state").schema.n_texts == 1


def test_a_few_sentences_that_repeat_stay_categories():
    notes = np.resize(texts_and_labels(30)[0], 400)
    assert from_frame(tosses_frame(400).assign(note=notes), "state").schema.indicators == (30,)


def test_a_column_can_be_named_as_text():
    stream = from_frame(tosses_frame(400).assign(key=IDS["links"]), "state", text=["key"])
    assert [column.name for column in stream.encoder().texts] == ["key"]


def test_a_text_that_states_the_label_is_named_as_a_leak():
    _, labels = texts_and_labels(1000, seed=1)
    others = texts_and_labels(1000, seed=2)[0]
    frame = tosses_frame().assign(state=labels, note=[*map("{} {}".format, others, labels)])
    (leak,) = from_frame(frame.assign(other=others), "state").leaks()
    assert (leak.column, leak.accuracy) == ("note", 1)
