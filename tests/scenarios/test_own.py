import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import control
import numpy as np
import psutil
import pytest

from latentloop.scenarios.own.parts import split_command
from latentloop.scenarios.runner import run
from tests.brokers import Mosquitto

pytestmark = pytest.mark.usefixtures("examples", "no_report")

PYTHON = f"run:{shlex.quote(sys.executable)}"
QUIET = {"plant.noise": 0, "plant.upsets": [], "samples": 150}


def test_the_example_plants_match_the_stored_baseline(cli):
    for plant in ("plant:Tank", f"{PYTHON} external_plant.py"):
        done = cli("test", "tank.scenario.toml", "--plant", plant)
        assert (done.status, "within tolerance" in done.out) == (0, True)
    assert "needs --plant" in cli("test", "tank.scenario.toml").err


def test_the_example_systems_match_python_controls_own_simulation():
    own = {"controller": "systems:pi", "plant": "systems:tank"}
    result = run("tank.scenario.toml", **own, changes=QUIET)
    systems = sys.modules["own_systems"]
    loop = control.feedback(systems.tank * control.ss(systems.pi))
    # The loop rests until the setpoint steps, at sample 20.
    expected = control.input_output_response(loop, np.arange(131), 1.5).outputs
    assert result.samples["true_level"][20:].to_numpy() == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(
    "form", [control.tf, control.ss, lambda law: control.nlsys(control.ss(law), dt=1)]
)
def test_a_sampled_system_closes_the_loop_as_theory_says(form):
    law, plant = control.tf([0.5, -0.45], [1, -1], 1), control.tf(2, [20, 1])
    result = run("heater", controller=form(law), plant=plant, changes=QUIET)
    expected = control.step_response(control.feedback(plant.sample(1) * law), np.arange(141))
    assert result.samples["true_temperature"][10:].to_numpy() == pytest.approx(2 * expected.outputs)


def test_a_transfer_matrix_can_take_setpoints_and_measurements():
    both = control.tf([[[0.9, 0.045], [-0.9, -0.045]]], [[[1, 0], [1, 0]]])
    laws = both, control.tf([0.9, 0.045], [1, 0])
    two, one = (run("heater", controller=law, changes=QUIET).metrics for law in laws)
    assert two == pytest.approx(one)
    assert "sampled every 2, not 1" in run("heater", controller=control.tf(1, [1, 0], 2)).problem


def test_an_external_controller_gives_the_python_ones_numbers(tmp_path):
    expected = run("heater", controller="controller:PI", changes=QUIET).metrics
    started = run("heater", controller=f"{PYTHON} external_controller.py", changes=QUIET)
    assert started.metrics == pytest.approx(expected, rel=1e-12)
    with Mosquitto(tmp_path, "allow_anonymous true\nset_tcp_nodelay true") as broker:
        environment = os.environ | {"LATENTLOOP_BROKER": broker.url}
        with subprocess.Popen([sys.executable, "external_controller.py"], env=environment) as own:
            try:
                joined = run("heater", broker.url, controller=broker.url, changes=QUIET)
            finally:
                own.kill()
    assert joined.metrics == started.metrics


def test_a_windows_command_keeps_its_backslashes_and_loses_its_quotes():
    words = split_command(r'"C:\Program Files\node.exe" laws\pi.js', windows=True)
    assert words == [r"C:\Program Files\node.exe", r"laws\pi.js"]


def spoil(old, new):
    text = Path("external_controller.py").read_text()
    assert old in text
    Path("spoiled.py").write_text(text.replace(old, new))
    return f"{PYTHON} spoiled.py"


def test_a_lost_answer_is_asked_for_again(monkeypatch):
    monkeypatch.setattr("latentloop.scenarios.own.link.REPEAT_SECONDS", 0.05)
    lose = "if run['step'] != 5 or not runs.setdefault('asked', [1]) or runs['asked'].clear(): "
    lossy = spoil("client.publish", lose + "client.publish")
    expected = run("heater", controller="controller:PI", changes=QUIET).metrics
    assert run("heater", controller=lossy, changes=QUIET).metrics == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("u=[u]", "u=[float('nan')]", "answered b'{"),
        ("u=[u]", "u=[u, u]", "returned shape (2,)"),
        ('"u": run["u"]', '"error": "no licence"', "external controller reported 'no licence'"),
        (
            "run.update(",
            "os._exit(3); run.update(",
            "ended with status 3 before it answered step 1",
        ),
    ],
)
def test_a_broken_external_controller_fails_the_run(old, new, message):
    assert message in run("heater", controller=spoil(old, new)).problem


def test_a_silent_external_controller_fails_and_is_ended(cli):
    silent = f'{PYTHON} -c "import time; time.sleep(600)"'
    done = cli("run", "heater", "--broker", "memory", "--controller", silent, "--patience", 0.3)
    assert done.status == 1
    summary = json.loads(Path("runs/heater-1/summary.json").read_text())
    assert not summary["passed"]
    assert "did not answer step 0 on latentloop/external/decide" in summary["problem"]
    children = [child for child in psutil.Process().children() if child.status() != "zombie"]
    assert not any("time.sleep(600)" in " ".join(child.cmdline()) for child in children)


@pytest.mark.parametrize(
    ("step", "message"),
    [(lambda u: [np.nan], "returned [nan], not 1 finite"), (lambda u: u[5], "raised IndexError")],
)
def test_a_broken_plant_fails_the_run(step, message):
    physics = type("Physics", (), {"step": staticmethod(step)})
    assert message in run("heater", plant=lambda settings, random: physics()).problem


def test_the_same_numbers_come_over_a_broker():
    assert run("heater", "embedded", changes=QUIET).metrics == run("heater", changes=QUIET).metrics
