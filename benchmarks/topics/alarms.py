"""Alarms for each upset.

Every bundled scenario runs on its own seed and on two fresh ones. An upset is any load, fault,
drift or change of recipe, and is charged with every alarm from its start to the next one's or to
the end of the run. A run ends corrected unless one of its last eight batches is truly off spec.
The alarm of a sensor that is never repaired is meant to stand, and is not counted as standing.
"""

from collections.abc import Iterator

from benchmarks.harness import Figure
from latentloop.scenarios.catalogue import bundled
from latentloop.scenarios.runner import prepare, run
from tests.monitor.guards.alarm_counts import count_alarms

SEEDS = (None, 20_001, 20_002)
MOST = 3


def quality() -> Iterator[Figure]:
    scenarios = [prepare(name, seed) for name in bundled() for seed in SEEDS]
    names = [name for name in bundled() for _ in SEEDS]
    runs = {
        f"`{name}` on seed {scenario.seed}": count_alarms(scenario, run(scenario))
        for name, scenario in zip(names, scenarios, strict=True)
    }
    upsets = [(label, len(codes)) for label, each in runs.items() for codes in each.by_upset]
    most, total = max(count for _, count in upsets), sum(count for _, count in upsets)
    over = [label for label, count in upsets if count > MOST]
    yield Figure(_naming("Most alarms for one upset", over), most, goal="at most 3", met=not over)
    yield Figure(f"Mean alarms for each of {len(upsets)} upsets", total / len(upsets))
    standing = {label: each for label, each in runs.items() if each.standing}
    stale = [label for label, each in standing.items() if each.corrected]
    title = _naming("Corrected runs that end in alarm", stale)
    yield Figure(title, len(stale), goal="0", met=not stale)
    unmended = [label for label in standing if label not in stale]
    yield Figure(_naming("Runs that end in alarm, with batches off spec", unmended), len(unmended))
    unprovoked = sum(len(each.unprovoked) for each in runs.values())
    yield Figure(f"Alarms before any upset, in {len(runs)} runs", unprovoked)


def _naming(title: str, runs: list[str]) -> str:
    return f"{title}: {', '.join(runs)}" if runs else title
