"""Run the benchmarks. Each module in `topics` has `speed()` or `quality()`, which yield figures."""

import os

# Every figure is taken on one thread, ours and the peers' alike. BLAS reads these on import.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import pkgutil
from collections.abc import Callable, Iterable
from importlib import import_module

from benchmarks.harness import ROOT, Figure

TOPICS = [module.name for module in pkgutil.iter_modules([str(ROOT / "benchmarks" / "topics")])]
PARTS = ["quality", "speed"]
HEADER = "| Figure | Ours | Beside | Theirs | Ours is | Goal |\n|---|---|---|---|---|---|"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def row(figure: Figure) -> str:
    theirs = ratio = ""
    if figure.theirs is not None:
        theirs = f"{number(figure.theirs)} {figure.unit}"
        low, high = sorted([figure.ours, figure.theirs])
        if 0 < low < high:
            ratio = f"{number(high / low)}x {'lower' if figure.ours == low else 'higher'}"
    outcome = {True: ": met", False: ": **not met**", None: ""}[figure.met]
    ours = f"{number(figure.ours)} {figure.unit}"
    cells = [figure.name, ours, figure.peer, theirs, ratio, figure.goal + outcome]
    return "| " + " | ".join(cell.strip() for cell in cells) + " |"


def measure(part: str, figures: Callable[[], Iterable[Figure]]) -> None:
    print(f"\n### {part.capitalize()}\n\n{HEADER}", flush=True)
    for figure in figures():
        print(row(figure), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", help=f"default: all of {', '.join(TOPICS)}")
    parser.add_argument("--only", choices=PARTS)
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(TOPICS):
        parser.error(f"no topic called {', '.join(unknown)}")
    for topic in arguments.topics or TOPICS:
        module = import_module(f"benchmarks.topics.{topic}")
        print(f"\n## {(module.__doc__ or topic).strip()}")
        for part in [arguments.only] if arguments.only else PARTS:
            if hasattr(module, part):
                measure(part, getattr(module, part))


if __name__ == "__main__":
    main()
