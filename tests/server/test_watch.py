"""The alarms on a service's rows and answers, and its log."""

import numpy as np
import pandas as pd
import pytest
from helpers import events_frame, online_model
from learner_cases import config
from prometheus_client.parser import text_string_to_metric_families
from services import client_of, new_folder, trained

from brstudy import from_frame
from brstudy.saved_models.background import usual_of
from brstudy.saved_models.usual_ranges import Kind
from brstudy.server.service import Service
from brstudy.server.watch import ACCEPTED_AFTER, TableWatch

FRAME = events_frame(8000)[:4000]  # before its concept reverses
TRAFFIC = FRAME[2000:].drop(columns="state").reset_index(drop=True)
START = 337  # of a fault


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    FRAME[:2000].to_csv(path := tmp_path_factory.mktemp("watched") / "e.csv", index=False)
    return trained(config("linear"), path=str(path), target="state")


def ask(service, frame, size=25):
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    for start in range(0, len(rows), size):
        service.ask(rows[start : start + size], frame.index[start : start + size].tolist())
    service.roster.catch_up()


def faulty(column, change):
    return TRAFFIC.assign(**{column: TRAFFIC[column].mask(TRAFFIC.index >= START, change)})


def alarms_of(service, of="rows"):
    alarms = service.roster.champion.watch.alarms
    return [(alarm.column, alarm.kind) for alarm in alarms if alarm.of == of]


@pytest.mark.parametrize(
    ("column", "change", "kind"),
    [
        ("load", lambda values: values * 100, "scale"),
        ("load", lambda values: values / 1000, "scale"),
        ("temp", lambda values: values * 1.8 + 32, "scale"),
        ("temp", lambda values: -values, "distribution"),
        ("temp", np.nan, "gaps"),
        ("load", 0.5, "stuck"),
        ("site", None, "gaps"),
        ("site", "west", "stuck"),
        ("site", lambda values: values + " plant", "unknown_categories"),
    ],
)
def test_a_fault_is_named_within_200_rows_without_a_label(here, model, column, change, kind):
    service = Service(new_folder(here, model))
    ask(service, faulty(column, change)[: START + 200])
    assert alarms_of(service) == [(column, kind)]


def test_usual_traffic_raises_no_alarm(here, model):
    ask(service := Service(new_folder(here, model)), TRAFFIC)
    assert service.roster.champion.watch.n_raised == 0


def test_an_alarm_is_in_the_status_the_log_and_the_metrics_until_it_ends(here, model, capsys):
    service = Service(new_folder(here, model))
    ask(service, faulty("temp", lambda values: values * 100)[:600])
    with client_of(service) as client:
        alarm, *on_answers = client.get("status").json()["alarms"]
        families = text_string_to_metric_families(client.get("metrics").text)
        ask(service, TRAFFIC[600:1100])
        after = client.get("status").json()
    assert alarm["message"].startswith("The column 'temp' has changed its scale")
    assert "100 times larger" in alarm["message"] and START < alarm["raised_at_row"] < START + 200
    assert {each["of"] for each in on_answers} == {"answers"}
    first, second, _ = (line for line in capsys.readouterr().err.splitlines() if "'temp'" in line)
    assert "much larger" in first and "100 times larger" in second
    (samples,) = (family.samples for family in families if family.name == "brstudy_alarm")
    assert samples[0].labels == {"of": "rows", "column": "temp", "kind": "scale"}
    assert after["alarms"] == [] and alarm["raised_at_row"] in (
        each["raised_at_row"] for each in after["past_alarms"]
    )


def test_neither_a_restart_nor_the_size_of_requests_changes_the_alarms(here, model):
    traffic = faulty("load", 0.5)[:700]
    whole, cut = (Service(new_folder(here / name, model)) for name in ("whole", "cut"))
    ask(whole, traffic, 700)
    ask(cut, traffic[:420], 7)
    cut.close()
    ask(Service(cut.folder), traffic[420:500], 1)  # and killed
    ask(cut := Service(cut.folder), traffic[500:])
    assert cut.roster.champion.watch.alarms == whole.roster.champion.watch.alarms != []


def test_a_model_that_brings_no_ranges_takes_them_from_the_first_rows(here):
    service = Service(new_folder(here, online_model(config("linear"), from_frame(FRAME, "state"))))
    ask(service, pd.concat([TRAFFIC[:1000], TRAFFIC[1000:1200].assign(load=np.nan)]))
    assert alarms_of(service) == [("load", "gaps")]


def watched(table, kind, n_known=3000):
    kinds = {f"c{j}": kind for j in range(table.shape[1])}
    watch = TableWatch("rows", kinds, usual_of(table[:n_known], kinds))
    watch.observe(table[n_known:], len(table) - n_known)
    return watch


def test_a_trend_a_rare_flag_outliers_and_idle_nights_raise_no_alarm():
    rng, time = np.random.default_rng(0), np.arange(30_000)
    columns = [
        time + rng.normal(size=len(time)),
        rng.random(len(time)) < 0.02,
        rng.standard_cauchy(len(time)),
        np.maximum(np.sin(time * np.pi / 288), 0),
    ]
    assert watched(np.column_stack(columns), Kind.NUMBER).n_raised == 0


def test_ids_that_turn_over_raise_no_alarm_but_a_new_set_does():
    ids = np.arange(20_000) // 20 + np.random.default_rng(0).integers(300, size=20_000) + 1.0
    assert watched(ids[:, None], Kind.CATEGORY).n_raised == 0
    ids[-200:] += 1e6
    assert watched(ids[:, None], Kind.CATEGORY).alarms["c0"].kind == "unknown_categories"


def test_a_new_unit_becomes_the_usual_one_but_a_stuck_value_never_does():
    table = np.random.default_rng(0).normal(20, 3, (4000 + ACCEPTED_AFTER, 2))
    table[3000:] = table[3000:] * [100, 0]
    watch = watched(table, Kind.NUMBER)
    assert list(watch.alarms) == ["c1"] and [each.column for each in watch.past] == ["c0"]


def test_a_refusal_is_logged_with_its_cause_and_without_what_was_sent(here, model, capsys):
    row = TRAFFIC.iloc[0].to_dict()
    with client_of(Service(new_folder(here, model))) as client:
        client.post("ask", json={"rows": [row | {"temp": "secret"}], "ids": [1]})
        client.post("ask", json={"rows": [row], "ids": [1], "secret": 1})
        client.post("tell", json={"ids": ["secret"], "labels": ["ok"]})
        client.post("tell", json={"ids": [1], "labels": ["secret"]})
        client.get("secret")
        metrics = client.get("metrics").text
    log = capsys.readouterr().err
    assert "Refused /ask with 400: A cell of the column 'temp' cannot be read." in log
    assert log.count("Refused") == 5 and "secret" not in log + metrics
    assert 'brstudy_requests_total{path="/tell",status="400"} 2.0' in metrics
