"""The whole loop, judged by the simulator's ground truth."""

import json
import os
import signal
import subprocess
import sys
from functools import cache

import pandas as pd
import psutil
import pytest
from msgspec.structs import replace

from latentloop.bus.client import BrokerAddress, MqttClient
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.plain import from_plain
from latentloop.scenarios.runner import prepare, run
from latentloop.simulator.settings import Upset
from tests.brokers import free_port, is_listening, program, wait_until
from tests.scenarios import sabotaged

KINDS = {"unit", "sample", "batch", "lab", "health", "model", "verdict", "setpoint", "command"}
KINDS |= {"event", "status"}

bundled = cache(run)


def changed(name, samples=None, upsets=None, **correction):
    scenario = prepare(name)
    settings = replace(scenario.controller.correction, **correction)
    return replace(
        scenario,
        samples=samples or scenario.samples,
        score_from=scenario.plant.first_disturbance,
        plant=replace(scenario.plant, upsets=scenario.plant.upsets if upsets is None else upsets),
        controller=replace(scenario.controller, correction=settings),
    )


def short_wine():
    return replace(changed("wine", 1500), score_from=None)


@pytest.fixture(scope="module")
def in_memory():
    return run(short_wine())


@pytest.mark.parametrize("name", ["column", "pellets", "wine"])
def test_an_upset_is_flagged_and_corrected_within_the_limits(name):
    result = bundled(name)
    scored = result.batches[result.batches["scored"] == 1]
    assert (scored["on_spec_uncorrected"] == 0).mean() >= 0.4
    assert (scored["on_spec"] == 0).sum() <= (scored["on_spec_uncorrected"] == 0).sum() / 5
    # An upset that is met in mid-course may leave no batch to flag.
    assert (scored["verdict"] != "good").any() or scored["on_spec"].all()
    assert any(each.y and each.step > scored["first_step"].min() for each in result.setpoints)
    for actuator in result.unit.actuators:
        u = result.samples[f"u_{actuator.name}"]
        assert u.between(actuator.low, actuator.high).all()
        assert u.diff().abs().max() <= actuator.max_move * (1 + 1e-12)


def test_the_blend_fractions_always_sum_to_one():
    total = bundled("wine").samples.filter(regex="^u_").sum(axis=1)
    assert total.to_numpy() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("name", ["column", "pellets"])
def test_with_correction_off_the_batches_stay_off_spec_as_the_uncorrected_figure_says(name):
    left_alone = run(changed(name, enabled=False))
    assert not left_alone.setpoints
    assert left_alone.metrics["off_spec_rate"] == pytest.approx(
        bundled(name).metrics["off_spec_rate_uncorrected"],
        abs=0.02,  # the test outlasts the start of the upset
    )
    assert left_alone.metrics["off_spec_rate"] >= 0.4
    assert left_alone.metrics["flagged_rate"] >= 0.8


def test_a_correction_relaxes_when_the_upset_ends():
    result = run(changed("column", upsets=[Upset(name="feed", at=2400, until=2900)]))
    assert result.setpoints[-1].cause == "relax"
    assert result.setpoints[-1].step > 2900
    assert result.samples.filter(regex="^u_").iloc[-200:].mean().abs().max() < 0.01
    assert result.batches["on_spec"].iloc[-15:].all()


def test_with_no_upset_and_room_to_spare_nothing_is_moved_or_spoilt():
    result = run(changed("wine", 3000, upsets=[]))
    assert result.metrics["off_spec_whole_run"] == 0
    blends = result.samples.filter(regex="^u_")
    assert (blends.iloc[2100:] - blends.iloc[0]).abs().mean().max() < 0.01


def test_two_limits_that_face_each_other_do_not_drive_an_input_to_its_end():
    result = run(prepare("mid-batch"), seed=7008)
    assert result.samples["u_jacket"].iloc[3400:].mean() == pytest.approx(75, abs=2)
    assert result.metrics["off_spec_rate"] <= 0.03


def test_drift_in_a_short_test_is_not_fitted_as_a_slow_section():
    result = run(prepare("column"), seed=9016)
    elements = from_plain(result.model.dynamics, DynamicModel).elements
    assert max(lag for row in elements for element in row for lag in element.lags) < 150
    assert "safe_move" not in {event.code for event in result.events}
    assert result.passed


def test_an_upset_of_a_kind_that_training_never_saw_raises_an_alarm_and_is_corrected():
    result = run(changed("pellets", 4200, upsets=[Upset(name="low_TGA", at=2400, size=3)]))
    unknown = result.batches[(result.batches["verdict"] == "unknown") & result.batches["scored"]]
    assert len(unknown) and "TGA is low" in {each.reason[-10:] for each in result.setpoints}
    assert any(e.code == "unknown_batch" and e.step > 2400 and e.active for e in result.events)
    assert result.metrics["off_spec_rate"] <= result.metrics["off_spec_rate_uncorrected"] / 5
    assert (result.batches["verdict"].iloc[-20:] != "unknown").mean() >= 0.8


def test_every_bus_gives_the_same_metrics_and_any_subscriber_sees_every_kind(
    in_memory, mosquitto, tmp_path
):
    heard = tmp_path / "heard.txt"
    listen = [program("mosquitto_sub"), "-h", "127.0.0.1", "-p", str(mosquitto.port), "-d", "-v"]
    with (
        heard.open("w") as file,
        subprocess.Popen([*listen, "-t", "latentloop/#"], stdout=file) as sub,
    ):
        try:
            assert run(short_wine(), mosquitto.url).metrics == in_memory.metrics
        finally:
            sub.terminate()
    assert in_memory.metrics["corrections"] > 0
    lines = [line.split(" ", 1) for line in heard.read_text().splitlines()[:-1]]
    payloads = {topic: text for topic, text in lines if topic.startswith("latentloop/wine/")}
    assert {json.loads(text)["kind"] for text in payloads.values()} >= KINDS


def test_the_embedded_broker_gives_the_same_tables_as_memory(in_memory):
    embedded = run(short_wine(), "embedded")
    assert embedded.metrics == in_memory.metrics
    pd.testing.assert_frame_equal(embedded.samples, in_memory.samples, check_exact=True)


@pytest.mark.parametrize("law", ["Interrupted", "Stuck"])
def test_ctrl_c_waits_for_the_step_to_end_and_a_second_does_not(tmp_path, law):
    command = [sys.executable, "-m", "latentloop", "run", "heater", "--broker", "memory"]
    command += ["--controller", f"{sabotaged.__file__}:{law}", "--out", tmp_path]
    assert subprocess.run(command, capture_output=True, timeout=60).returncode == 130
    assert json.loads((tmp_path / "summary.json").read_text())["problem"] == "it was interrupted"


@pytest.mark.skipif(os.name == "nt", reason="a child cannot be sent Ctrl-C on Windows")
def test_ctrl_c_keeps_the_results_and_leaves_no_process_or_port(tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "latentloop", "run", "wine", "--out", tmp_path]
    with subprocess.Popen([*command, "--port", str(port)], stderr=subprocess.PIPE) as process:
        wait_until(lambda: is_listening(port))
        with MqttClient(BrokerAddress("127.0.0.1", port)) as client:
            client.subscribe("latentloop/wine/batch")
            wait_until(lambda: client.poll(0.1))
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert (process.returncode, b"Traceback" in errors) == (130, False)
    assert not is_listening(port)
    assert not any(child.is_running() for child in children)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["passed"], summary["problem"]) == (False, "it was interrupted")
    assert 20 <= len(pd.read_csv(tmp_path / "samples.csv")) < prepare("wine").samples
    assert (tmp_path / "report.html").stat().st_size
