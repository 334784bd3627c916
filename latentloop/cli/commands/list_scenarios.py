import typer

from latentloop.cli.app import app


@app.command("list")
def list_scenarios() -> None:
    """List the bundled scenarios."""
    from latentloop.scenarios.catalogue import bundled, read_toml

    scenarios = bundled()
    width = max(map(len, scenarios))
    for name, path in scenarios.items():
        typer.echo(f"{name:{width}}  {read_toml(path)['description']}")
