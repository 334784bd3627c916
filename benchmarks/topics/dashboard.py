"""Dashboard and report

Delay: `latentloop demo pellets --speed 100` runs with its embedded broker, and headless Chromium
shows every panel of the unit's page. A sample's delay runs from the `ts` that the plant gave it to
the end of the first paint that includes it. Every sample of 10 s counts. This is wall time, so it
needs an idle machine.

Drawing: nine trends of 600 points are redrawn on the page's canvases, and by `Plotly.react` as one
figure, which is why the page keeps Plotly for the charts that change once a batch.

History: a month of a unit with 6 measurements and 6 actuators at 1 Hz is stored, and a new
dashboard opens the file. The wall time runs from choosing the span to the paint that shows it.

Memory: a recorded run is published over and over to `latentloop serve dashboard`, with its page
open. The growth is from sample 10,000, when its memory is full, to sample 40,000.
The browser's heap is measured after garbage collection.

Messages: each is checked by `jsonschema` against docs/asyncapi.json, with undocumented keys counted
as faults. The kinds that a bundled run never sends are covered by the tests.

Report: the pellet run is repeated for a million samples, and one of them is made a spike. About
2 MB of any report is Plotly's script.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from msgspec.structs import replace
from playwright.sync_api import Page, sync_playwright

from benchmarks.harness import Figure, best_seconds, faster
from benchmarks.runs import charted_peak, checker, lengthened, record
from latentloop.bus import wire
from latentloop.bus.connect import open_bus
from latentloop.bus.messages import (
    Actuator,
    Batch,
    Measurement,
    Message,
    Model,
    Sample,
    Setpoint,
    Unit,
    Verdict,
)
from latentloop.files.history.store import DEFAULT_MEGABYTES, HistoryFile
from latentloop.scenarios.catalogue import bundled
from latentloop.scenarios.loop import Loop
from latentloop.scenarios.report import write_run_report
from latentloop.scenarios.runner import prepare
from latentloop.views.dashboard.archive import Archive

SPEED = 100
MONTH, HOUR = 30 * 86400, 3600
MONTH_PAINTED = """async (span) => {
  const canvas = document.querySelector("#outputs canvas"), start = performance.now();
  const list = Object.assign(document.getElementById("span"), { value: span });
  list.dispatchEvent(new Event("change"));
  const { Strip } = await import("./strip.js"), { draw } = Strip.prototype;
  await new Promise((resolve) => (Strip.prototype.draw = function (what) {
    draw.call(this, what);
    const whole = what.times.at(-1) - what.times[0] > 0.99 * span;
    if (this.canvas === canvas && whole) requestAnimationFrame(() => setTimeout(resolve));
  }));
  return performance.now() - start;
}"""
SHOWN = "(step) => parseInt(document.querySelector('#clock time')?.textContent) >= step"
PAINTS = """async () => {
  const paints = [], end = Date.now() + 10000;
  while (Date.now() < end) {
    await new Promise(requestAnimationFrame);
    const sent = Date.parse(document.querySelector("#clock time").dateTime);
    await new Promise((resolve) => setTimeout(resolve));
    paints.push([sent, Date.now()]);
  }
  return paints;
}"""
DRAWING = """async () => {
  const { Strip } = await import("./strip.js");
  const times = Array.from({ length: 600 }, (_, at) => at), noise = () => times.map(Math.random);
  const strips = Array.from({ length: 9 }, () => new Strip({ name: "tag", height: 60 }));
  const holder = document.createElement("div"), plot = document.createElement("div");
  holder.style.width = plot.style.width = "600px";
  holder.append(...strips.map((strip) => strip.node));
  document.body.replaceChildren(holder, plot);
  await new Promise((resolve) => setTimeout(resolve, 200));
  const best = (draw) => Math.min(...times.slice(0, 15).map(() => {
    const start = performance.now();
    draw();
    return (performance.now() - start) / 1000;
  }));
  const ours = best(() => strips.forEach((strip) => {
    strip.draw({ times, lines: { measured: noise() }, start: 0, end: 600 + Math.random() });
    strip.canvas.getContext("2d").getImageData(0, 0, 1, 1);  // makes it rasterise now
  }));
  const traces = () => strips.map((_, at) => ({ x: times, y: noise(), yaxis: `y${at + 1}` }));
  return [ours, best(() => Plotly.react(plot, traces(), { grid: { rows: 9, columns: 1 } }))];
}"""


def speed() -> Iterator[Figure]:
    with _command("demo", "pellets", "--speed", str(SPEED), "--no-browser") as (process, url):
        next(line for line in process.stderr if "is commissioned" in line)
        with _page(url) as page:
            page.wait_for_selector("#responses .scatterlayer .trace", state="attached")
            page.wait_for_timeout(1000)
            sent, painted = np.array(page.evaluate(PAINTS)).T
            page.goto(f"{url}style.css")  # a page of the same origin that does nothing
            page.add_script_tag(url="plotly.js")
            ours, theirs = page.evaluate(DRAWING)
    samples = np.arange(sent[0], sent[-1], 1000 / SPEED)[1:]
    delays = painted[np.searchsorted(sent, samples)] - samples
    for name, share in (("median", 50), ("99th percentile", 99)):
        delay = float(np.percentile(delays, share))
        yield Figure(f"Sample to screen, {name}", delay, "ms", goal="under 250", met=delay < 250)
    yield faster("Redrawing the trends", ours, "Plotly.react", theirs, 2)
    yield from _month()


def store_a_month(path: Path, tags: int) -> None:
    """A real unit at 1 Hz from 1 March 2025. Of its hourly batches, number 3 was defective."""
    unit = Unit(
        unit="dryer",
        run="first",
        actuators=[Actuator(name=f"u{k}", low=-5, high=5) for k in range(tags)],
        measurements=[Measurement(name=f"y{k}") for k in range(tags)],
        limits=["wet"],
    )
    start, random = datetime(2025, 3, 1).timestamp(), np.random.default_rng(0)
    with HistoryFile(path) as store:
        archive = Archive(store, unit)
        for steps in np.split(np.arange(MONTH), range(2**16, MONTH, 2**16)):
            rows = np.full((len(steps), 2 + 4 * tags), np.nan)
            rows[:, 0], rows[:, 1] = steps, 1000 * (start + steps)
            rows[:, 2 : 2 + 2 * tags] = random.normal(size=(len(steps), 2 * tags))
            store.add_rows(archive.run, "samples", rows)
        for batch in range(MONTH // HOUR):
            step = HOUR * (batch + 1) - 1
            head = {"unit": "dryer", "batch": batch, "step": step, "ts": int(1000 * (start + step))}
            name, verdict = f"lot {batch}", "defective" if batch == 3 else "good"
            archive.add(Batch(name=name, first_step=HOUR * batch, **head))
            archive.add(
                Verdict(name=name, verdict=verdict, reason="y0 is high" * (batch == 3), **head)
            )
            if batch == 3:
                archive.add(Setpoint(cause="repair", u={"u0": -1}, **head))


def _month() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, open_bus("embedded") as bus:
        store_a_month(path := Path(folder, "history.sqlite"), tags=6)
        options = "--broker", str(bus.client.address), "--port", "0", "--history", str(path)
        with _command("serve", "dashboard", *options) as (_, url), _page(url) as page:
            page.wait_for_selector("#outputs canvas")
            time.sleep(1)
            drawn = page.evaluate(MONTH_PAINTED, MONTH)
        size = path.stat().st_size / 1e6
    yield Figure("A month at 1 Hz, to the screen", drawn, "ms", goal="under 1000", met=drawn < 1000)
    goal = f"under {DEFAULT_MEGABYTES}"
    yield Figure("That month on disk", size, "MB", goal=goal, met=size < DEFAULT_MEGABYTES)


def quality() -> Iterator[Figure]:
    check, total, wrong = checker(), 0, 0
    for name in bundled():
        loop = Loop(prepare(name))
        messages = record(loop)
        total += len(messages)
        wrong += sum(bool(check(each.kind(), wire.encode(each))) for each in messages)
        if name == "pellets":
            pellets, traffic = loop.result(), messages
    title = f"Messages that break the AsyncAPI document, of {total:,} in {len(bundled())} scenarios"
    yield Figure(title, wrong, goal="none", met=not wrong)

    long = lengthened(pellets, 1_000_000)
    long.samples.loc[654_321, "y_TGA"] = 12_345.0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.html"
        seconds = best_seconds(lambda: write_run_report(long, path), repeats=1)
        size, kept = path.stat().st_size / 1e6, charted_peak(path, "Measured") == 12_345.0
    goal = "under 3, with its spike"
    yield Figure("Report of a million samples", size, "MB", goal=goal, met=size < 3 and kept)
    yield Figure("Processor time to write it", seconds, "s")
    yield from _memory(traffic)


def _memory(traffic: list[Message]) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, open_bus("embedded") as bus:
        history = "--history", str(Path(folder, "history.sqlite"))
        options = "--broker", str(bus.client.address), "--port", "0", *history
        with _command("serve", "dashboard", *options) as (process, url), _page(url) as page:
            tools, sizes = page.context.new_cdp_session(page), []
            for message in _over_and_over(traffic):
                bus.publish(message)
                bus.receive(0)
                if isinstance(message, Sample) and message.step % 200 == 0:
                    bus.flush()
                    page.wait_for_function(SHOWN, arg=message.step)
                    if message.step in (10_000, 40_000):
                        tools.send("HeapProfiler.collectGarbage")
                        heap = tools.send("Runtime.getHeapUsage")["usedSize"]
                        sizes.append([psutil.Process(process.pid).memory_info().rss, heap])
                    if len(sizes) == 2:
                        break
    for name, (before, after) in zip(("Server", "Browser"), np.array(sizes).T / 1e6, strict=True):
        title = f"{name}: growth from {before:.0f} MB over 30,000 samples"
        yield Figure(title, after - before, "MB", goal="under 5", met=after - before < 5)


def _over_and_over(traffic: list[Message]) -> Iterator[Message]:
    steps = traffic[-1].step + 1
    for turn in count():
        for message in traffic:
            if turn and isinstance(message, Unit | Model) and not getattr(message, "classes", None):
                continue
            moved: dict[str, Any] = {"step": message.step + turn * steps, "seq": 0}
            if getattr(message, "batch", None) is not None:
                moved["batch"] = message.batch + turn * steps
            yield replace(message, **moved)


@contextmanager
def _command(*arguments: str) -> Iterator[tuple[subprocess.Popen, str]]:
    command = [sys.executable, "-m", "latentloop", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stderr.readline().split()[-1]
        finally:
            process.terminate()


@contextmanager
def _page(url: str) -> Iterator[Page]:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 900}, bypass_csp=True)
        page.goto(url)
        yield page
