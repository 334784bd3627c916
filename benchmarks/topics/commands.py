"""Commands as users meet them.

Wall time of whole processes, from start to exit, beside release 0.1.0, which is taken from the git
history and runs on the same libraries. Both are byte-compiled, as pip leaves them, and both get the
release's scenario files. `run column` is 5,600 samples over the embedded broker, with its report.
`fit dynamics` gets a random plant of first- and second-order elements with dead times, binary
inputs, and noise of a tenth of each output's variance. The two take turns, and each figure is the
best of two runs, or of five for the quick commands.

`score` gets correlated columns and a spec of three limits. Two rows in three are defective, and the
SPE limit holds back many of their repairs.
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil

from benchmarks.harness import DATA, ROOT, Figure
from tests.models.dynamics.experiments import plain, random_plant

RELEASE = "95e4030"
GOAL = 2.5


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float


def measured(*arguments: str, source: Path = ROOT) -> Cost:
    """Run the `latentloop` that is in the folder `source`."""
    start, processor, peak = time.perf_counter(), 0.0, 0
    command = [sys.executable, "-P", "-m", "latentloop", *arguments]
    environment = os.environ | {"PYTHONPATH": str(source)}
    process = psutil.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
            processor = sum(process.cpu_times()[:4])  # with the workers that have ended
        time.sleep(0.005)
    if process.returncode:
        raise RuntimeError(f"latentloop {' '.join(arguments)} exited with {process.returncode}")
    return Cost(time.perf_counter() - start, processor, peak / 1e6)


def under(name: str, value: float, unit: str, goal: float) -> Figure:
    return Figure(name, value, unit, goal=f"under {goal:g} {unit}", met=value < goal)


def _sources(folder: Path) -> tuple[Path, Path]:
    ours, released = folder / "ours", folder / "released"
    shutil.copytree(ROOT / "latentloop", ours / "latentloop")
    archive = ["git", "archive", "--output", f"{released}.zip", RELEASE, "latentloop"]
    subprocess.run(archive, cwd=ROOT, check=True)
    shutil.unpack_archive(f"{released}.zip", released)
    compileall.compile_dir(folder, quiet=1)
    return ours, released


def _plant_test(path: str, size: int = 10, rows: int = 3000) -> list[str]:
    """Write the table, and return the options that name its columns."""
    U, Y = map(pd.DataFrame, plain(random_plant(0, size, size), 0, rows))
    U, Y = U.add_prefix("u"), Y.add_prefix("y")
    U.join(Y).round(5).to_csv(path, index=False)
    return ["--inputs", ",".join(U.columns), "--outputs", ",".join(Y.columns)]


def _lots() -> list[str]:
    """Write 2,000 rows to train on and 20,000 new ones, and return the options of their spec."""
    random = np.random.default_rng(1)
    X = random.normal(size=(22_000, 12)) @ random.normal(size=(12, 200))
    X += random.normal(0, 0.3, X.shape)
    Y = np.column_stack([X[:, :8].sum(axis=1), X[:, 4:20].sum(axis=1)])
    Y = Y / Y.std(axis=0) + random.normal(0, 0.2, Y.shape)
    lots = pd.DataFrame(X).add_prefix("x").join(pd.DataFrame(Y).add_prefix("y")).round(4)
    lots[:2000].to_csv("lots.csv", index=False)
    lots[2000:].to_csv("new.csv", index=False)
    return ["--spec", "y0=-0.5:1", "--spec", "y1=:0.3"]


def speed() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        ours, released = _sources(Path(folder))
        for command in ("--help", "list"):
            best = min(measured(command, source=ours).seconds for _ in range(5))
            yield under(f"`latentloop {command}`", best, "s", 0.4)
        shutil.copytree(released / "latentloop/scenarios/bundled", ".", dirs_exist_ok=True)
        fit = ["fit", "dynamics", "test.csv", "--out", "model.json", *_plant_test("test.csv")]
        tower = ["compare", str(DATA / "distillation_tower.csv"), "--target", "VapourPressure"]
        campaign = ["campaign", "wine.toml", "--seeds", "4", "--cores", "1"]
        for name, arguments, repeats in [
            ("`run column`", ["run", "column.toml"], 2),
            ("`test heater`", ["test", "heater.toml"], 5),
            ("`campaign wine --seeds 4 --cores 1`", campaign, 2),
            ("`fit dynamics`, 10 x 10, 3,000 rows", fit, 2),
            ("`compare --target`, 253 x 26", tower, 2),
        ]:
            turns = [
                [measured(*arguments, source=source) for source in (ours, released)]
                for _ in range(repeats)
            ]
            now, then = map(min, zip(*turns, strict=True))
            met = then.seconds >= GOAL * now.seconds
            yield Figure(name, now.seconds, "s", "0.1.0", then.seconds, f"{GOAL:g}x", met)
            if arguments[0] == "run":
                yield under("Its memory", now.megabytes, "MB", 400)
        measured("fit", "class", "lots.csv", "--out", "spec.json", *_lots(), source=ours)
        scoring = measured("score", "spec.json", "new.csv", source=ours)
        yield under("`score`, 20,000 x 200, with repairs", scoring.seconds, "s", 7)
