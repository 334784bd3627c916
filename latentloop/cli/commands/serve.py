import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Annotated, Any, Literal

import typer

from latentloop.cli.app import serve
from latentloop.cli.bus_options import Port, Speed, WebsocketPort
from latentloop.cli.options import tell
from latentloop.cli.scenario_options import OwnController, OwnPlant, ScenarioName, Seed
from latentloop.scenarios.own.parts import DEFAULT_PATIENCE

LOCAL_BROKER = "mqtt://127.0.0.1:1883"

Config = Annotated[
    str | None,
    typer.Argument(
        help="A deployment file, or the scenario that the simulator runs. "
        "With neither, any unit that describes itself is served with default settings."
    ),
]
Url = Annotated[str | None, typer.Option(help=f"Default: the file's, or {LOCAL_BROKER}.")]
Prefix = Annotated[str | None, typer.Option(help="Default: the file's, or latentloop.")]
State = Annotated[
    Path | None, typer.Option(help="The file to resume from. Default: latentloop-ROLE.sqlite.")
]
Units = Annotated[
    int, typer.Option(min=1, max=2000, help="Copies of the scenario: NAME-1, NAME-2 and so on.")
]


@serve.command()
def broker(port: Port = 1883, websocket_port: WebsocketPort = None) -> None:
    """Run the embedded broker, for this machine only."""
    from latentloop.bus.embedded import embedded_broker

    with _stop_request() as stop, embedded_broker(port, websocket_port) as address:
        tell(f"The broker listens on {address}")
        while not stop.is_set():
            time.sleep(0.2)


@serve.command()
def simulator(
    scenario: ScenarioName,
    broker: Annotated[str, typer.Option(help="mqtt://host:port or mqtts://.")] = LOCAL_BROKER,
    seed: Seed = None,
    out: Annotated[Path | None, typer.Option(help="Default: a new folder under runs/.")] = None,
    speed: Speed = None,
    plant: OwnPlant = None,
    units: Units = 1,
    prefix: Annotated[str, typer.Option(help="The start of every topic.")] = "latentloop",
    patience: Annotated[
        float, typer.Option(min=1, help="Seconds that lock-step waits for an answer.")
    ] = 120,
) -> None:
    """Run a scenario's plant for a monitor and a controller elsewhere, and write its results."""
    from latentloop.bus.client import BrokerAddress, MqttClient
    from latentloop.bus.mqtt import MqttBus
    from latentloop.cli.driving import INTERRUPTED_STATUS, drive_with_progress, print_summary
    from latentloop.hosting.simulation import attach_plant, fleet_of
    from latentloop.scenarios.catalogue import new_folder
    from latentloop.scenarios.own.plants import open_plant
    from latentloop.scenarios.runner import INTERRUPTED, prepare

    prepared, address = prepare(scenario, seed), BrokerAddress.parse(broker)
    with open_plant(plant, DEFAULT_PATIENCE) as make_plant, MqttClient(address) as client:
        loops = fleet_of(prepared, units, speed, make_plant)
        bus = MqttBus(client, prefix)
        clocks = [attach_plant(loop, bus, speed, patience) for loop in loops]
        folder = out or new_folder(Path("runs"), prepared.name)
        folder.mkdir(parents=True, exist_ok=True)
        tell(f"`serve monitor {scenario}` and `serve controller {scenario}` answer this plant.")
        problem = drive_with_progress(
            bus, clocks, prepared.samples, lambda: f"{loops[0].recorder.phase:8}"
        )
        bus.close()
        results = [loop.result(problem) for loop in loops]
    for number, result in enumerate(results, 1):
        result.malformed_messages = bus.malformed
        result.save(folder if units == 1 else folder / str(number))
        print_summary(result)
    failed = problem or not all(check.passed for result in results for check in result.checks)
    tell(f"\nThe results are in {folder}")
    raise typer.Exit(INTERRUPTED_STATUS if problem == INTERRUPTED else int(bool(failed)))


@serve.command()
def monitor(
    config: Config = None,
    broker: Url = None,
    prefix: Prefix = None,
    state: State = None,
    units: Units = 1,
) -> None:
    """Monitor units: publish their models, health and verdicts."""
    _host("monitor", config, broker, prefix, state, units)


@serve.command()
def controller(
    config: Config = None,
    broker: Url = None,
    prefix: Prefix = None,
    state: State = None,
    seed: Seed = None,
    units: Units = 1,
    controller: OwnController = None,
) -> None:
    """Correct units. A plant that is not simulated gets only advice, until its file says more."""
    from latentloop.scenarios.own.controllers import open_controller

    if controller and config is None:
        raise ValueError("--controller needs a deployment file or a scenario")
    with open_controller(controller, DEFAULT_PATIENCE) as law:
        _host("controller", config, broker, prefix, state, units, seed, law)


def _host(
    role: Literal["monitor", "controller"],
    config: str | None,
    broker: str | None,
    prefix: str | None,
    state: Path | None,
    units: int,
    seed: int | None = None,
    law: Any = None,
) -> None:
    from latentloop.hosting.config import load_deployment
    from latentloop.hosting.plans import make_plans
    from latentloop.hosting.serving import open_host, tuned_interpreter

    deployment, folder = load_deployment(config, units)
    deployment.broker, deployment.prefix = broker or deployment.broker, prefix or deployment.prefix
    plans = {name: replace(p, law=law) for name, p in make_plans(deployment, folder, seed).items()}
    state = state or Path(f"latentloop-{role}.sqlite")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("latentloop").setLevel(logging.INFO)
    with (
        tuned_interpreter(),
        open_host(role, deployment, plans, state) as host,
        _stop_request() as stop,
    ):
        tell(f"The {role} is on {host.client.address}, and keeps its state in {state}")
        for plan in plans.values():
            if role == "controller" and plan.mapping:
                tell(f"{plan.name}: {'COMMANDS ARE ON' if plan.mapping.targets else 'advice only'}")
        while not stop.is_set():
            host.pump(1)


@contextmanager
def _stop_request() -> Iterator[Event]:
    """Set by Ctrl-C or a request to terminate, so that a service ends between two messages."""
    stop, signals = Event(), (signal.SIGINT, signal.SIGTERM)
    previous = [signal.signal(each, lambda *_: stop.set()) for each in signals]
    try:
        yield stop
    finally:
        for each, handler in zip(signals, previous, strict=True):
            signal.signal(each, handler)
