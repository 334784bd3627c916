"""What every benchmark shares: figures, timing, reference data and the peers' environments."""

import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("LATENTLOOP_DATA", ROOT.parent / "shared" / "data"))
CACHE = Path(os.environ.get("LATENTLOOP_BENCHMARKS", ROOT / ".benchmarks"))


@dataclass(frozen=True)
class Figure:
    """One measured figure, beside a peer's or a baseline's where there is one."""

    name: str
    ours: float
    unit: str = ""
    peer: str = ""
    theirs: float | None = None
    goal: str = ""
    met: bool | None = None


def faster(name: str, ours: float, peer: str, theirs: float, times: float) -> Figure:
    """Compare two durations in seconds against a goal of being `times` as fast."""
    return Figure(name, ours * 1e3, "ms", peer, theirs * 1e3, f"{times:g}x", theirs >= times * ours)


def best_seconds(work: Callable[[], object], repeats: int = 5, calls: int = 1) -> float:
    """The least processor time that one call took, which other load disturbs least."""
    durations = []
    for _ in range(repeats):
        start = time.process_time()
        for _ in range(calls):
            work()
        durations.append((time.process_time() - start) / calls)
    return min(durations)


def run_peer(script: str, requirements: list[str], **arrays: Any) -> Any:
    """Run `peers/<script>.py` in an environment of its own and return the JSON on its last line.

    The script's one argument is an .npz file of `arrays`. It may import this module.
    """
    home = CACHE / "peers" / script
    python = home / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    installed = home / "requirements.json"
    if not installed.exists() or json.loads(installed.read_text()) != requirements:
        venv.create(home, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "numpy", *requirements], check=True)
        installed.write_text(json.dumps(requirements))
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder) / "inputs.npz"
        np.savez(inputs, **arrays)
        command = [python, "-m", f"benchmarks.peers.{script}", inputs]
        output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(output.stdout.splitlines()[-1])
