"""Stops and grades.

A mapped dryer makes 150 lots of grade A, stops, makes 75 more, changes on the run to 150 of B,
stops again, and ends with 75 of A. The lab gives a number for each lot, and a fifth are off spec.
Its stops are stated by a tag, or else found from the data. It gets advice only, except in the last
rows, where it is commissioned and corrected. Ten seeds.

The peer is the same monitor on a plant that makes only that grade, as many lots, with no stop.
Both start with no model. Every lot counts, those of the starts too, and `unknown` is wrong.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Figure
from tests.runtime.life import STATED, Dryer, a_week, right_verdicts

LOTS, SEEDS = 150, range(300, 310)


def alone(folder: Path, grade: str, lots: int, seed: int) -> list[bool]:
    dryer = Dryer(folder, STATED, seed + 1000, grade)
    dryer.make(lots, grade)
    return list(right_verdicts(dryer, grade).values())


def quality() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        peers = {
            grade: 100 * np.mean([alone(folder, grade, lots, seed) for seed in SEEDS])
            for grade, lots in (("A", 2 * LOTS), ("B", LOTS))
        }
        for way, state in (("Stated", STATED), ("Found", "")):
            weeks = [a_week(Dryer(folder, state, seed), LOTS) for seed in SEEDS]
            yield from calm(way, weeks)
            yield from verdicts(way, weeks, peers)
        commanded = STATED + "controller.command = true"
        yield from calm("Commanded", [a_week(Dryer(folder, commanded, s), LOTS) for s in SEEDS])


def calm(way: str, weeks: list[Dryer]) -> Iterator[Figure]:
    alarms = sum(len(week.events("sensor_fault")) for week in weeks)
    yield Figure(f"{way}: false sensor alarms", alarms, goal="0", met=not alarms)
    said = [
        (week, each) for week in weeks for each in week.heard["setpoint"] + week.heard["command"]
    ]
    advice = sum(each.step in week.stopped for week, each in said)
    yield Figure(f"{way}: advice or commands while stopped", advice, goal="0", met=not advice)


def verdicts(way: str, weeks: list[Dryer], peers: dict[str, float]) -> Iterator[Figure]:
    odd = [each for week in weeks for each in week.heard["verdict"] if "starting" in each.reason]
    lost = sum(each.verdict == "unknown" for each in odd)
    yield Figure(f"{way}: unknown lots for each stop", lost / (2 * len(weeks)))
    for grade, theirs in peers.items():
        right = [each for week in weeks for each in right_verdicts(week, grade).values()]
        ours, peer = 100 * float(np.mean(right)), "that grade alone"
        name = f"{way}: right verdicts in grade {grade}"
        yield Figure(name, ours, "%", peer, theirs, "within 3 points", ours >= theirs - 3)
