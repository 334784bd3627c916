from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from latentloop.cli.app import app
from latentloop.cli.bus_options import Broker, Port, Prefix, Speed, WebsocketPort

LIVE_SPEED = 100.0


@app.command()
def run(
    scenario: Annotated[str, typer.Argument(help="A bundled scenario's name, or a TOML file.")],
    broker: Broker = "embedded",
    seed: Annotated[int | None, typer.Option(min=0, help="Instead of the scenario's.")] = None,
    out: Annotated[Path | None, typer.Option(help="Default: a new folder under runs/.")] = None,
    live: Annotated[bool, typer.Option("--live", help="Watch it in a browser.")] = False,
    speed: Speed = None,
    prefix: Prefix = "latentloop",
    port: Port = 0,
    websocket_port: WebsocketPort = None,
) -> None:
    """Run a scenario end to end, and write its results and report."""
    from latentloop.scenarios.catalogue import locate

    locate(scenario)  # a wrong name is told before the maths is imported

    from latentloop.bus.connect import open_bus
    from latentloop.bus.mqtt import MqttBus
    from latentloop.cli.driving import (
        INTERRUPTED_STATUS,
        console,
        drive_with_progress,
        print_summary,
    )
    from latentloop.scenarios.loop import Loop
    from latentloop.scenarios.runner import INTERRUPTED, prepare

    loop = Loop(prepare(scenario, seed), LIVE_SPEED if live and speed is None else speed)
    with ExitStack() as stack:
        bus = stack.enter_context(open_bus(broker, prefix, port, websocket_port))
        if live:
            from latentloop.cli.live import live_page

            stack.enter_context(live_page(bus))
        clock = loop.attach(bus)
        folder = out or _new_folder(Path(scenario).stem)
        folder.mkdir(parents=True, exist_ok=True)
        problem = drive_with_progress(
            bus, [clock], loop.scenario.samples, lambda: f"{loop.recorder.phase:8}"
        )
    result = loop.result(problem)
    result.malformed_messages = bus.malformed if isinstance(bus, MqttBus) else 0
    result.save(folder)
    print_summary(result)
    console.print(f"\nThe report is {folder / 'report.html'}")
    if problem == INTERRUPTED:
        raise typer.Exit(INTERRUPTED_STATUS)
    if problem or not all(check.passed for check in result.checks):
        raise typer.Exit(1)


def _new_folder(name: str) -> Path:
    """Earlier results are never written over."""
    number = 1
    while (folder := Path("runs") / f"{name}-{number}").exists():
        number += 1
    return folder
