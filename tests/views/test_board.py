"""What the dashboard makes of messages that come late, twice, or never."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from benchmarks import runs
from latentloop.bus.messages import (
    Action,
    Batch,
    Bound,
    Command,
    Event,
    Health,
    Lab,
    Model,
    Operate,
    Sample,
    Setpoint,
    Simulation,
    Status,
    Supervision,
    Verdict,
)
from latentloop.bus.tags import to_array
from latentloop.files.history.store import HistoryFile
from latentloop.models.classes.model import ClassModel
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.transfer import Element
from latentloop.models.plain import from_plain, to_plain
from latentloop.scenarios.loop import Loop
from latentloop.scenarios.runner import prepare
from latentloop.views.charts import loop
from latentloop.views.dashboard import board as boards
from latentloop.views.dashboard import panels, past
from latentloop.views.dashboard.board import Board
from latentloop.views.dashboard.record import now_ms
from tests.views.plants import said, simple_unit


def heard(*messages, board=None, now=0.0, **address):
    board = board or Board(HistoryFile(":memory:"))
    for message in messages:
        board.take(said(message, **address), now)
    return board


def state(board, now=0.0):
    return panels.present(board.records["tank"], now)


def texts(record, shelf=""):
    return [line["text"] for line in past.lines(record, None, shelf)["lines"]]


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
    assert texts(record, "alarm") == ["Cool.", "Hot."]
    assert sorted(texts(record, "batch")) == ["Batch 0 is defective.", "The lab failed batch 0."]
    assert panels.present(record, 0)["alarms"] == []


def test_a_new_run_starts_afresh_and_the_old_one_cannot_take_it_back():
    board = heard(simple_unit(), Sample(step=500))
    heard(simple_unit(), Sample(step=0), board=board, run="second")
    assert heard(Sample(step=501), board=board).records["tank"].step == 0


def test_a_plant_that_names_no_run_can_start_again():
    board = heard()
    for message in simple_unit(ts=1), Sample(step=500), simple_unit(ts=2), Sample(step=0):
        board.take(message, 0)
    assert board.records[""].step == 0


def test_a_unit_with_no_description_still_has_trends():
    record = heard(Sample(step=4, u={"valve": 1}, y={"level": 2})).records["tank"]
    assert not record.described and record.samples.last()[0, [0, 2, 3]].tolist() == [4, 1, 2]


def test_staleness_follows_the_units_own_pace():
    quick = heard(simple_unit(simulated=1), Sample(step=0))
    assert [state(quick, now)["freshness"] for now in (1, 4)] == ["live", "stale"]
    slow = heard(simple_unit(sample_time=5, time_unit="min"), Sample(step=0))
    assert [state(slow, now)["freshness"] for now in (600, 1000)] == ["live", "stale"]


def test_a_paused_plant_that_dies_is_stale():
    board = heard(simple_unit(simulated=1), Sample())
    board.take(
        Status(unit="tank", run="first", source="plant", simulation=Simulation(paused=1)), 60
    )
    assert [state(board, now)["freshness"] for now in (61, 70)] == ["paused", "stale"]


def test_a_silent_service_is_not_shown_as_normal():
    board = heard(simple_unit(), Health(state="normal"), Command(phase="watch", expires_step=0))
    now = state(heard(Sample(step=200), board=board))
    assert now["health"] == now["phase"] == "silent"


def test_an_alarm_shows_though_its_event_was_missed():
    board = heard(simple_unit(), Health(state="alarm", alarm=1, suspect="level"))
    assert "level" in state(board)["alarms"][0]["text"]


def act(action, id="1", **more):
    return Action(action=action, id=id, who="Ana", **more)


def hot(step, active=1, **more):
    return Event(seq=step, step=step, code="hot", text="Hot.", level="alarm", active=active, **more)


def test_an_acknowledgement_counts_once_and_not_for_the_next_alarm():
    seen = act("acknowledge", code="hot")
    board = heard(simple_unit(), Sample(step=5), hot(3), seen, replace(seen, ts=1))
    assert [(each["state"], each["who"]) for each in state(board)["alarms"]] == [
        ("acknowledged", "Ana")
    ]
    again = act("acknowledge", code="hot")
    heard(hot(6, active=0), hot(8), Sample(step=9), again, board=board)
    assert state(board)["alarms"][0]["state"] == "new"
    assert texts(board.records["tank"], "action") == ["Acknowledged the alarm hot."]


def test_a_shelf_covers_the_alarms_return_and_ends_by_itself():
    board = heard(simple_unit(), hot(1), act("shelve", code="hot", minutes=15), hot(2, 0), hot(3))
    alarms = board.records["tank"].alarms
    later = [alarms.standing(None, 0, now_ms() + minutes * 6e4)[0]["state"] for minutes in (14, 16)]
    assert later == ["shelved", "new"]
    assert (
        state(heard(act("unshelve", "2", code="hot"), board=board))["alarms"][0]["state"] == "new"
    )


def test_an_alarm_that_is_cleared_without_its_tag_does_not_stand():
    assert not state(heard(simple_unit(), hot(1, tag="level"), hot(2, 0)))["alarms"]


def test_alarms_decisions_and_grades_survive_a_restart():
    board = heard(
        simple_unit(),
        Sample(step=7, y={"level": 1.5}),
        hot(3),
        act("acknowledge", code="hot"),
        Verdict(batch=0, step=5, verdict="good"),
        act("lab", "2", batch=0, good=0),
        Setpoint(cause="repair", step=6),
        act("reject", "3", why="no feed"),
    )
    again = heard(act("acknowledge", code="hot"), Sample(step=20), board=Board(board.store))
    record = again.records["tank"]
    assert state(again)["alarms"][0]["who"] == "Ana" and record.lots[0].bad
    assert panels.advice(record)["decision"]["why"] == "no feed"
    assert len(texts(record, "action")) == 3 and "away for 12 samples" in texts(record)[0]


def test_harm_ranks_spoilt_product_over_an_alarm_and_counts_the_lab():
    def harm(verdicts, *more):
        batches = [Verdict(batch=k, verdict=each) for k, each in enumerate(verdicts)]
        return state(heard(simple_unit(), Sample(), *batches, *more))["harm"]

    good, off = ["good"] * 16, Status(supervision=Supervision(correcting=0))
    board = heard(
        simple_unit(),
        Sample(),
        *(Verdict(batch=k, verdict="defective" if k else "good") for k in range(16)),
    )
    board.take(replace(off, unit="tank", run="first", source="controller"), 0)
    spoilt = state(board)["harm"]
    assert spoilt["reason"] == "15 of the last 16 batches are bad, and correction is off."
    failed = harm(good, *(Lab(batch=k, good=0) for k in range(5, 11)))
    alarmed, mended = harm(good, hot(0)), harm(["defective"] * 6 + good[:10])
    acquitted = harm(["defective"] * 4, *(Lab(batch=k, good=1) for k in range(4)))
    ranked = [spoilt, failed, alarmed, mended, acquitted]
    assert ranked == sorted(ranked, key=lambda each: -each["score"])
    assert [each["level"] for each in ranked] == ["alarm", "alarm", "warning", "", ""]
    assert "(6 by the lab)" in failed["reason"]


def test_a_lab_that_gives_only_numbers_is_graded_by_the_recipes_bounds():
    bounds = [
        Bound(limit="wet", result="water", side="upper", value=v, recipe=r)
        for v, r in ((5, ""), (3, "dry"))
    ]
    made = [Batch(batch=0), Batch(batch=1, recipe="dry"), Batch(batch=2)]
    grades = [Lab(batch=k, value={"water": water}) for k, water in enumerate((4, 4, None))]
    record = heard(simple_unit(limits=["wet"], bounds=bounds), *made, *grades).records["tank"]
    assert [lot.lab_good for lot in record.lots.values()] == [1, 0, None]


def test_the_bars_are_those_of_the_alarm_as_it_was_raised():
    def health(step, **parts):
        return Health(step=step, state="alarm", alarm=1, suspect="a", contribution=parts)

    board = heard(simple_unit(), health(5, a=3, b=1), health(6, a=0, b=9), Health(step=7))
    for each in board, Board(board.store):
        blame = state(each)["blame"]
        assert (blame["step"], blame["shares"]) == (5, [("a", 0.75), ("b", 0.25)])


def test_limits_that_bind_do_not_replace_the_advice():
    limits = Setpoint(cause="limits", step=2, binding={"valve": 1})
    board = heard(simple_unit(), Setpoint(cause="repair", step=1), limits)
    for each in board, Board(board.store):
        assert panels.advice(each.records["tank"])["cause"] == "repair"
        assert state(each)["binding"] == {"valve": 1}


def test_the_controllers_heartbeat_tells_how_far_commissioning_has_got():
    changes = {"samples": 100, "controller.outputs.top_composition": {"high": 3}}
    run = Loop(prepare("wood-berry", changes=changes | {"expect": []}))
    controller = run.services[-1]
    runs.record(run)
    controller.describe(status := Status())
    control = status.supervision
    assert control.commands and control.stage != "done" and control.most_samples == 600
    assert 95 <= control.samples <= 101 and control.objectives[0].high == 3


def test_the_latest_batch_waits_for_its_verdict():
    board = heard(simple_unit(), Verdict(batch=0, verdict="good"), Health(step=9))
    assert state(heard(Batch(batch=1, step=10), board=board))["batch"]["batch"] == 0
    running = Setpoint(cause="forecast", batch=2, step=10)
    assert state(heard(Health(step=10), running, board=board))["batch"]["batch"] == 1


def test_memory_is_flat():
    board, sizes = heard(simple_unit(simulated=1)), []
    for step in range(70_000, 77_000):
        heard(Sample(step=step), Health(step=step), board=board)
        if step % 10 == 0:
            event = Event(step=step, code=f"code {step}", text="", level="alarm")
            order = Operate(action="upset", name=str(step))
            heard(event, order, Verdict(batch=step, step=step, verdict="good"), board=board)
        if step % 3500 == 3499:
            held = vars(board.records["tank"]) | {"archive": None}
            sizes.append(len(pickle.dumps(held)))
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
    X = X[np.isfinite(X).all(axis=1)]  # a sensor in doubt leaves a batch no place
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
