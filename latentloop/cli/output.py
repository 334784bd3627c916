"""What commands say on standard error: notes, progress, and where a report went."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from latentloop.views.page import Section


def tell(line: str) -> None:
    typer.echo(line, err=True)


def save_report(path: Path, title: str, lead: str, sections: "list[Section]") -> None:
    from latentloop.views.page import write_report

    write_report(path, title, lead, sections)
    tell(f"Wrote {path}.")


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """A bar, or off a terminal a line for each tenth. Call what it yields with done and total."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if console.is_terminal:
        with Progress(console=console, transient=True) as bar:
            task = bar.add_task(label, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return

    def tell_tenths(done: int, total: int) -> None:
        if 10 * done // total > 10 * (done - 1) // total:
            tell(f"{label}: {done / total:.0%}")

    yield tell_tenths
