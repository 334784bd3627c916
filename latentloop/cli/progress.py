"""A progress bar on standard error, or a line for each tenth where that is no terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from latentloop.cli.options import tell


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a function to call with the work done and its total."""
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
