"""What the dashboard makes of messages that come late, twice, or never."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentloop.bus.messages import (
    Command,
    Event,
    Health,
    Lab,
    Model,
    Operate,
    Sample,
    Status,
    Verdict,
)
from latentloop.bus.tags import to_array
from latentloop.models.classes.model import ClassModel
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.transfer import Element
from latentloop.models.plain import from_plain, to_plain
from latentloop.views.charts import loop
from latentloop.views.dashboard import board as boards
from latentloop.views.dashboard import panels
from latentloop.views.dashboard.board import Board
from tests.views.plants import said, simple_unit


def heard(*messages, board=None, now=0.0, **address):
    board = board or Board()
    for message in messages:
        board.take(said(message, **address), now)
    return board


def state(board, now=0.0):
    return panels.present(board.records["tank"], now)


@given(st.permutations(range(8)))
def test_order_and_repeats_make_no_difference(order):
    raised = Event(seq=1, step=3, code="hot", text="Hot.", level="alarm")
    messages = [
        simple_unit(),
        Model(dynamics_revision=2),
        Sample(step=9, y={"level": 2.0}),
        Verdict(batch=0, step=9, verdict="defective"),
        Lab(batch=0, good=0),
        raised,
        raised,
        Event(seq=2, step=5, code="hot", text="Cool.", level="alarm", active=0),
    ]
    record = heard(*(messages[at] for at in order)).records["tank"]
    assert record.described and record.step == 9 and record.model.dynamics_revision == 2
    assert [(lot.verdict, lot.lab_good) for lot in record.lots.values()] == [("defective", 0)]
    assert [event["text"] for event in panels.log(record)] == ["Cool.", "Hot."]
    assert panels.present(record, 0)["alarms"] == []


def test_a_new_run_starts_afresh_and_the_old_one_cannot_take_it_back():
    board = heard(simple_unit(), Sample(step=500))
    heard(simple_unit(), Sample(step=0), board=board, run="second")
    assert heard(Sample(step=501), board=board).records["tank"].step == 0


def test_a_plant_that_names_no_run_can_start_again():
    board = Board()
    for message in simple_unit(ts=1), Sample(step=500), simple_unit(ts=2), Sample(step=0):
        board.take(message, 0)
    assert board.records[""].step == 0


def test_a_unit_with_no_description_still_has_trends():
    record = heard(Sample(step=4, u={"valve": 1}, y={"level": 2})).records["tank"]
    assert not record.described and record.samples.last()[0, :3].tolist() == [4, 1, 2]


def test_staleness_follows_the_units_own_pace():
    quick = heard(simple_unit(simulated=1), Sample(step=0))
    assert [state(quick, now)["freshness"] for now in (1, 4)] == ["live", "stale"]
    slow = heard(simple_unit(sample_time=5, time_unit="min"), Sample(step=0))
    assert [state(slow, now)["freshness"] for now in (600, 1000)] == ["live", "stale"]


def test_a_paused_plant_that_dies_is_stale():
    board = heard(simple_unit(simulated=1), Sample(), Operate(action="pause"))
    board.take(Status(unit="tank", run="first", source="plant"), 60)
    assert [state(board, now)["freshness"] for now in (61, 70)] == ["paused", "stale"]


def test_a_silent_service_is_not_shown_as_normal():
    board = heard(simple_unit(), Health(state="normal"), Command(phase="watch", expires_step=0))
    now = state(heard(Sample(step=200), board=board))
    assert now["health"] == now["phase"] == "silent"


def test_an_alarm_shows_though_its_event_was_missed():
    board = heard(simple_unit(), Health(state="alarm", alarm=1, suspect="level"))
    assert "level" in state(board)["alarms"][0]["text"]


def test_memory_is_flat():
    board, sizes = heard(simple_unit(simulated=1)), []
    for step in range(70_000, 77_000):
        heard(Sample(step=step), Health(step=step), board=board)
        if step % 10 == 0:
            event = Event(step=step, code=f"code {step}", text="", level="alarm")
            order = Operate(action="upset", name=str(step))
            heard(event, order, Verdict(batch=step, step=step, verdict="good"), board=board)
        if step % 3500 == 3499:
            sizes.append(len(pickle.dumps(board)))
    assert sizes[1] == pytest.approx(sizes[0], rel=0.01)


def test_a_full_board_drops_a_dead_unit_but_no_live_one(monkeypatch):
    monkeypatch.setattr(boards, "MAX_UNITS", 1)
    board = heard(simple_unit(), Sample())
    assert heard(simple_unit(), board=board, unit="new").full and list(board.records) == ["tank"]
    assert list(heard(simple_unit(), board=board, unit="new", now=60).records) == ["new"]


def test_the_map_puts_each_batch_on_the_side_that_the_model_does(pellets):
    result, messages = pellets
    unit, (limit,) = result.unit, result.unit.limits
    X = np.array([to_array(m.x, unit.feature_names) for m in messages if isinstance(m, Verdict)])
    chart = loop.latent_map(unit, result.model, limit, [("", "good", x) for x in X], None)
    region, _, marks, _ = chart["data"]
    model = from_plain(result.model.classes[limit], ClassModel)
    passes = X @ model.coefficients + model.intercept >= model.threshold
    assert 0 < passes.sum() < len(X) and (passes == (np.array(marks["x"]) >= 0)).all()
    centre = (min(region["x"]) + max(region["x"])) / 2
    t2 = (np.array(marks["x"]) - centre) ** 2 + np.array(marks["y"]) ** 2
    assert model.pls.n_components == 1 or (t2 <= model.judge(X).t2 + 1e-6).all()


def test_a_step_response_is_the_analytic_one():
    model = DynamicModel.from_elements([[Element(3.0, (50.0,))]], 2.0)
    chart = loop.step_responses(simple_unit(sample_time=2.0), Model(dynamics=to_plain(model)))
    time, response = (np.array(chart["data"][0][axis]) for axis in "xy")
    assert response == pytest.approx(3 * (1 - np.exp(-time / 50))) and 175 < time[-1] < 300


def test_a_broken_model_is_reported_in_place_of_its_chart():
    broken = Model(dynamics={"u0": "?"}, classes={"limit": {"pls": 1}})
    drawings = panels.drawings(heard(simple_unit(), broken).records["tank"], "")
    assert all("cannot be drawn" in panels.drawn(draw)["problem"] for _, draw in drawings.values())
