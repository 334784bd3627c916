from pathlib import Path
from typing import Annotated

import typer

from latentloop.cli.output import progress, tell
from latentloop.cli.scenario_options import OWN_HELP, Changes, OwnPlant, Patience, ScenarioName
from latentloop.cli.stopping import INTERRUPTED_STATUS, terminate_as_interrupt
from latentloop.scenarios.own.parts import DEFAULT_PATIENCE


def campaign(
    scenario: ScenarioName,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each variant.")] = 20,
    first_seed: Annotated[int, typer.Option(min=0, help="The seeds count up from here.")] = 0,
    controller: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE:NAME", help=f"Repeat to compare: builtin, {OWN_HELP}"),
    ] = None,
    plant: OwnPlant = None,
    changes: Changes = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="Try each value. Several sweeps make a grid."),
    ] = None,
    uncertainty: Annotated[
        float | None,
        typer.Option(help="The share by which each gain, lag and dead time may be off."),
    ] = None,
    worst: Annotated[
        str | None, typer.Option(metavar="METRIC", help="What picks the worst case.")
    ] = None,
    cores: Annotated[int | None, typer.Option(min=1, max=1024, help="Default: all.")] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Default: a folder under runs/.")] = None,
    patience: Patience = DEFAULT_PATIENCE,
) -> None:
    """Run a scenario over seeds, sweeps and controllers. Repeat the command to resume it."""
    from latentloop.scenarios.catalogue import file_name, locate, scenario_name

    name = file_name(scenario_name(locate(scenario)))

    from latentloop.cli.summaries import print_frame
    from latentloop.scenarios.campaigns import report
    from latentloop.scenarios.campaigns.execution import journal_path, noted, run_campaign
    from latentloop.scenarios.campaigns.plan import BUILTIN, Campaign
    from latentloop.scenarios.keys import typed_changes, typed_sweeps
    from latentloop.scenarios.metrics import metric_name

    if worst is not None:
        metric, *scope = worst.partition("(")
        worst = metric_name(metric) + "".join(scope)
    varied = () if uncertainty is None else ("gain", "lag", "delay")
    plan = Campaign(
        scenario,
        range(first_seed, first_seed + seeds),
        controller or [BUILTIN],
        plant,
        {f"plant.uncertainty.{key}": uncertainty for key in varied} | typed_changes(changes or []),
        typed_sweeps(sweep or []),
        patience,
    )
    folder = out or Path("runs") / f"{name}-campaign-{plan.fingerprint}"
    if done := len(noted(journal_path(plan, folder))):
        tell(f"Resuming after {done} of {len(plan.jobs)} runs.")
    try:
        with terminate_as_interrupt(), progress(f"{len(plan.jobs)} runs") as advance:
            findings = run_campaign(plan, folder, cores, cluster, advance)
    except KeyboardInterrupt:
        tell("Interrupted. The same command resumes it.")
        raise typer.Exit(INTERRUPTED_STATUS) from None
    typer.echo(report.headline(findings) + "\n")
    print_frame(report.overview(findings, [*findings.headlines, worst or ""]))
    typer.echo("\n".join(["", *report.worst_cases(findings, worst)]))
    report.write_campaign_report(findings, worst, folder / "report.html")
    tell(f"\nThe tables and the report are in {folder}")
    if findings.failures:
        raise typer.Exit(1)
