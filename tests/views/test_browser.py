"""The live page, in Chromium, on Mosquitto."""

import re
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from msgspec.structs import replace

from latentloop.bus.messages import (
    Actuator,
    Event,
    Feature,
    Health,
    Measurement,
    Model,
    Sample,
    Setpoint,
    Unit,
    Verdict,
)
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.transfer import Element
from latentloop.models.plain import to_plain
from latentloop.scenarios.catalogue import locate
from tests.brokers import wait_until
from tests.views.plants import MARKUP, simple_unit

expect = pytest.importorskip("playwright.sync_api").expect

# The share of a canvas's columns that a dark pen has crossed. The grid is pale.
DRAWN = """(canvas) => {
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const columns = new Set();
  for (let at = 0; at < data.length; at += 4) {
    if (data[at + 3] > 100 && data[at] < 170) columns.add((at / 4) % width);
  }
  return columns.size / width;
}"""


@pytest.fixture
def demo(mosquitto, tmp_path):
    """The pellet line with no upset of its own. Gives the page's URL once it is commissioned."""
    text = re.sub(r"\[\[plant.upsets]][^[]*", "", locate("pellets").read_text(encoding="utf-8"))
    (tmp_path / "line.toml").write_text(text, encoding="utf-8")
    options = ["--broker", mosquitto.url, "--speed", "50", "--no-browser"]
    command = [sys.executable, "-m", "latentloop", "demo", tmp_path / "line.toml", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stderr.readline().split()[-1]
            assert any("is commissioned" in line for line in process.stderr)
            yield url
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()


def plant_time(page):
    return int(page.locator("#clock time").text_content().split()[0])


def test_an_upset_is_flagged_and_repaired_and_the_page_outlives_its_broker(demo, mosquitto, page):
    page.goto(demo)
    expect(page.locator("#title")).to_have_text("Pellet line")
    expect(page.locator("#map .scatterlayer .point").first).to_be_attached()
    expect(page.locator("#responses")).to_contain_text("+150 rpm")
    page.select_option("#span", "150")
    wait_until(lambda: page.locator("#outputs canvas").first.evaluate(DRAWN) > 0.85)

    page.click("#pause")
    expect(page.locator("#clock")).to_contain_text("Paused")
    page.click("#correction [value='0']")
    expect(page.locator("#correction [value='0']")).to_have_attribute("aria-pressed", "true")
    page.click("#correction [value='1']")
    page.select_option("#upset [name=name]", "blunt_knives")
    page.fill("#upset [name=value]", "2.5")
    page.click("#upset button")
    expect(page.locator("#injected")).to_have_text("Injected: blunt_knives 2.5")
    paused_at, before = (
        plant_time(page),
        int(page.locator("#tiles button").last.get_attribute("value")),
    )
    page.reload()
    expect(page.locator("#injected")).to_contain_text("blunt_knives")
    page.select_option("#span", "150")
    wait_until(lambda: page.locator("#outputs canvas").first.evaluate(DRAWN) > 0.85)
    assert plant_time(page) == paused_at
    page.click("#pause")

    flagged = page.locator("#tiles button:has(b.defective, b.unknown)")
    wait_until(lambda: before < max(flagged.evaluate_all("all => all.map(b => +b.value)") or [0]))
    advice = page.locator("#advice")
    wait_until(
        lambda: before < int(re.findall(r"after batch (\d+)|$", advice.inner_text())[0] or 0)
    )
    expect(advice).to_contain_text("cutter_speed (rpm)")
    expect(page.locator("#outputs .reading").first).to_contain_text("setpoint")

    page.select_option("#speed", "5")
    expect(page.locator("#log")).to_contain_text("Speed set to 5")
    mosquitto.kill()
    expect(page.locator("#banner")).to_contain_text("is away")
    expect(page.locator("#clock")).to_contain_text("Stale")
    lost_at = plant_time(page)
    mosquitto.start()
    expect(page.locator("#banner")).to_be_hidden()
    expect(page.locator("#clock")).to_contain_text("Live")
    assert plant_time(page) > lost_at


def test_names_stay_text_on_a_phone(served, page, pellets):
    url, voice = served
    names = {kind: [MARKUP] for kind in ("limits", "upsets", "faults", "recipes")}
    unit = Unit(
        simulated=1,
        time_unit=MARKUP,
        actuators=[Actuator(name=MARKUP, unit=MARKUP, low=-1, high=1)],
        measurements=[Measurement(name=MARKUP, unit=MARKUP)],
        features=[Feature(name=f"{MARKUP}{k}") for k in range(6)],
        **names,
    )
    dynamics = to_plain(DynamicModel.from_elements([[Element(1.0, (5.0,))]]))
    (classes,), tags = pellets[0].model.classes.values(), {MARKUP: 0.5}
    voice.say(
        MARKUP,
        unit,
        Model(dynamics_revision=1, dynamics=dynamics, classes={MARKUP: classes}, recipe=MARKUP),
        Sample(u=tags, y=tags),
        Health(state="alarm", alarm=1, suspect=MARKUP, contribution=tags, estimate=tags),
        Event(code=MARKUP, text=MARKUP, level="alarm"),
        Verdict(batch=0, name=MARKUP, verdict="defective", reason=MARKUP, contribution=tags),
        Setpoint(cause="repair", reason=MARKUP, u=tags, y=tags),
    )
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(url)
    parts = "tabs title alarms outputs inputs batch advice health log adaptation map responses"
    for part in parts.split():
        expect(page.locator(f"#{part}")).to_contain_text(MARKUP)
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    page.click("#controls summary")
    page.click("#recipe button")
    (order,) = wait_until(voice.orders)
    assert (order.unit, order.run, order.action, order.name) == (MARKUP, "first", "recipe", MARKUP)
    page.click(".brand")
    expect(page.locator(".card h2")).to_have_text(MARKUP)
    assert page.locator("img").count() == 0


def test_a_real_unit_with_hundreds_of_tags_and_nothing_else(served, page):
    url, voice = served
    tags = [Measurement(name=f"TI{k}", unit="°C", high=400) for k in range(500)]
    sample = Sample(y={tag.name: k for k, tag in enumerate(tags)})
    voice.say("wide", Unit(measurements=tags), sample, replace(sample, step=1))
    voice.say("wide", Health(step=1, state="normal", index=0.2, distrusted={"TI7": 1}))
    page.goto(url)
    expect(page.locator("#outputs .strip")).to_have_count(8)
    expect(page.locator("#outputs .strip").last).to_contain_text("Distrusted")
    page.fill("#filter", "ti499")
    expect(page.locator("#outputs")).to_have_text("TI499 (°C)▲ High499")
    for absent in ("#controls", "#batch-panel", "#map-panel", "#responses-panel"):
        expect(page.locator(absent)).to_be_hidden()


class BlankPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


def test_another_sites_page_cannot_work_the_controls(served, browser):
    url, voice = served
    voice.say("tank", simple_unit(simulated=1))
    pause = """(url) => new Promise((resolve) => {
      const socket = new WebSocket(url);
      socket.onerror = () => resolve("refused");
      socket.onopen = () => resolve(socket.send(
        JSON.stringify({ type: "order", operate: { unit: "tank", action: "pause" } })));
    })"""
    page, frames = browser.new_page(), url.replace("http", "ws") + "frames"
    with ThreadingHTTPServer(("127.0.0.1", 0), BlankPage) as other:
        Thread(target=other.serve_forever, args=(0.05,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        other.shutdown()
    assert page.evaluate(pause, frames) == "refused" and not voice.orders()
    page.goto(url)
    expect(page.locator("#title")).to_have_text("tank")
    assert page.evaluate(pause, frames) is None and wait_until(voice.orders)
    page.close()
