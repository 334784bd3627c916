import sys
from pathlib import Path
from typing import Annotated

import typer

from latentloop.cli.bus_options import Broker, Port, Prefix, Speed
from latentloop.cli.options import TableFile, reads_table
from latentloop.cli.output import tell
from latentloop.cli.stopping import INTERRUPTED_STATUS
from latentloop.files.options import TableOptions

Columns = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Names of columns.")]


@reads_table
def replay(
    file: TableFile,
    options: TableOptions,
    label: Annotated[str | None, typer.Option(help="The column of lab grades.")] = None,
    good: Annotated[str | None, typer.Option(help="The grade of a good batch.")] = None,
    model: Annotated[Path | None, typer.Option(help="A saved class model to judge by.")] = None,
    components: Annotated[int | None, typer.Option(min=1, help="Default: by validation.")] = None,
    fixed: Columns = None,
    inputs: Columns = None,
    outputs: Columns = None,
    train: Annotated[
        int | None,
        typer.Option(min=1, help="Rows to learn from. Default: all lots, half of samples."),
    ] = None,
    broker: Broker = "embedded",
    speed: Speed = None,
    prefix: Prefix = "latentloop",
    port: Port = 0,
) -> None:
    """Stream a table through the monitor. Prints what it found as CSV.

    With --label and --good, or --model, each row is a batch: it gets a verdict, and a repair that
    leaves the --fixed columns alone. Otherwise each row is a sample of --outputs, which --inputs
    move, and gets its health. If nothing is to subscribe, --broker memory is quicker.
    """
    from latentloop.bus.connect import open_bus
    from latentloop.cli.driving import drive_with_progress
    from latentloop.files.tables import read_table, write_table
    from latentloop.scenarios import replay as replays
    from latentloop.scenarios.runner import INTERRUPTED

    if (label is None) != (good is None) or (label and model):
        raise ValueError("give --label with --good, or else --model")
    table, name = read_table(file, options, tell), file.name.split(".")[0] or "table"
    if model is not None:
        stream = replays.judged_lots(name, table, model, table.typed_names(fixed))
    elif label is not None and good is not None:
        stream = replays.graded_lots(
            name, table, label, good, table.typed_names(fixed), components, train
        )
    else:
        moved, measured = table.typed_names(inputs), table.typed_names(outputs)
        stream = replays.samples(name, table, moved, measured or None, train)
    with open_bus(broker, prefix, port) as bus:
        last = len(stream.recording.rows) - 1
        problem = drive_with_progress(bus, [stream.attach(bus, speed)], last, lambda: name)
    for line in stream.findings():
        tell(line)
    write_table(stream.table(), sys.stdout)
    if problem == INTERRUPTED:
        raise typer.Exit(INTERRUPTED_STATUS)
    if problem:
        raise ConnectionError(problem)
