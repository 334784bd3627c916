"""The page in Chromium, on Mosquitto, with made-up units."""

import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from msgspec.structs import replace

from benchmarks.topics.dashboard import MONTH, store_a_month
from latentloop.bus.client import BrokerAddress
from latentloop.bus.messages import (
    Action,
    Actuator,
    Batch,
    Bound,
    Event,
    Feature,
    Health,
    Injection,
    Lab,
    Measurement,
    Model,
    Objective,
    Sample,
    Setpoint,
    Simulation,
    Status,
    Supervision,
    Unit,
    Verdict,
)
from latentloop.files.history.store import HistoryFile
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.transfer import Element
from latentloop.models.plain import to_plain
from latentloop.views.dashboard.access import Rights
from latentloop.views.dashboard.server import dashboard
from tests.brokers import wait_until
from tests.views.plants import DRAWN, MARKUP, simple_unit

expect = pytest.importorskip("playwright.sync_api").expect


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
        Action(action="accept", id="1", who=MARKUP, why=MARKUP),
        Status(
            source="plant",
            simulation=Simulation(speed=0.001, upsets=[Injection(name=MARKUP, size=1)]),
        ),
    )
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(url)
    parts = (
        "tabs title alarms outputs inputs batch advice health log adaptation map responses injected"
    )
    for part in parts.split():
        expect(page.locator(f"#{part}")).to_contain_text(MARKUP)
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    page.click("#alarms .act")
    expect(page.locator("#dialog-text")).to_have_text(MARKUP)
    page.click("#cancel")
    voice.orders()
    page.click("#controls summary")
    page.select_option("#recipes", MARKUP)
    (order,) = wait_until(voice.orders)
    assert (order.unit, order.run, order.action, order.name) == (MARKUP, "first", "recipe", MARKUP)
    page.click("#home")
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


def confirm(page, why="", who="Ana"):
    page.fill("#dialog [name=who]", who)
    page.fill("#dialog [name=why]", why)
    page.keyboard.press("Enter")


def test_an_operator_acts_on_a_real_unit_that_is_only_advised(served, page):
    url, voice = served
    bound = Bound(limit="wet", result="water", side="upper", value=5)
    voice.say(
        "dryer",
        simple_unit(limits=["wet"], bounds=[bound]),
        Status(source="controller", supervision=Supervision(correcting=1)),
        Sample(step=9),
        Event(step=8, code="sensor_fault", tag="level", text="level is frozen.", level="alarm"),
        Event(step=8, code="model_offered", text="A better model is ready.", level="warning"),
        Batch(step=9, batch=0, name="L-17"),
        Setpoint(step=9, cause="repair", batch=0, u={"valve": 0.5}),
    )
    page.goto(url)
    alarms, log = page.locator("#alarms"), page.locator("#log")
    expect(alarms).to_contain_text("Have the sensor checked")
    page.get_by_role("button", name="Acknowledge").press("Enter")
    confirm(page, MARKUP)
    expect(alarms).to_contain_text("Acknowledged by Ana")
    expect(log).to_contain_text(MARKUP)
    page.get_by_role("button", name="Shelve").click()
    confirm(page)
    expect(page.locator("#dialog")).to_be_visible()  # it needs a reason
    confirm(page, "fitter called")
    expect(alarms).to_contain_text("Shelved by Ana until")
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("#dialog")).to_contain_text("writes nothing to the plant")
    page.dblclick("#confirm")
    expect(page.locator("#advice")).to_contain_text("Accepted by Ana")
    page.get_by_role("button", name="Enter lab result").click()
    page.get_by_label("water").fill("5.5")
    confirm(page)
    expect(page.locator("#batch")).to_contain_text("failed on wet (water 5.50), entered by Ana")
    page.get_by_role("button", name="Approve").click()
    confirm(page)
    expect(log).to_contain_text("Approved the new model. By Ana")
    sent = []
    wait_until(lambda: sent.extend(voice.orders()) or len(sent) >= 5)
    assert [(each.action, each.about) for each in sent] == [
        ("acknowledge", 8),
        ("shelve", 8),
        ("accept", 9),
        ("lab", None),
        ("approve", 8),
    ]
    assert page.locator("img").count() == 0


def test_commissioning_and_the_controllers_limits_are_shown(served, page):
    url, voice = served
    progress = {"stage": "move", "samples": 120, "most_samples": 600, "room_used": 0.35}
    control = Supervision(
        commands=1, objectives=[Objective(tag="level", high=2, rank=3)], **progress
    )
    voice.say(
        "tank",
        simple_unit(limits=["wet"]),
        Status(source="controller", supervision=control),
        Sample(step=120, y={"level": 1}),
        *(Batch(batch=k, step=40 * k) for k in range(3)),
        Lab(batch=0, good=0),
        Setpoint(cause="limits", binding={"valve": -1}, conceded={"level": 1}),
    )
    page.goto(url)
    for words in "120 of at most 600", "35% of the way", "3 batches", "graded 1 and failed 1":
        expect(page.locator("#commissioning")).to_contain_text(words)
    for words in "level≤ 23", "At a limit: valve (low)", "given up: level (high)":
        expect(page.locator("#modes")).to_contain_text(words)


def test_a_month_is_drawn_and_an_old_batch_opens_for_a_viewer_after_a_restart(
    mosquitto, tmp_path, page
):
    path, address = tmp_path / "month.sqlite", BrokerAddress.parse(mosquitto.url)
    store_a_month(path, tags=1)
    with (
        HistoryFile(path) as store,
        dashboard(address, store, rights=Rights(view_only=True)) as url,
    ):
        page.goto(url)
        trend, reading = page.locator("#outputs canvas"), page.locator("#outputs .reading")
        page.select_option("#span", str(MONTH))
        wait_until(lambda: trend.evaluate(DRAWN) > 0.85)
        page.fill("#find input", "lot 3")
        page.keyboard.press("Enter")
        expect(page.locator("#batch")).to_contain_text("Defective (y0 is high)")
        expect(page.locator("#batch")).to_contain_text("Its correctionRepair at")
        expect(page.locator("#read-at")).to_contain_text("Mar 1")
        wait_until(lambda: trend.evaluate(DRAWN) > 0.5)
        page.select_option("#span", "150")
        page.fill("#date", "2025-03-15T12:00")
        expect(page.locator("#read-at")).to_contain_text("Mar 15, 12:00:00")
        trend.press("ArrowRight")
        expect(page.locator("#read-at")).to_contain_text("Mar 15, 12:00:01")
        expect(reading).to_contain_text(re.compile(r"\d"))
        with page.expect_download() as download:
            page.click("#export [name=samples]")
        assert len(download.value.path().read_text().splitlines()) == 1 + 151
        expect(page.locator("#visitor")).to_have_text("view only")
        assert page.locator(".act").count() and not page.locator(".act:visible").count()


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


def test_a_new_strip_is_drawn_without_waiting_for_another_frame(page, served):
    page.goto(served[0])
    assert page.evaluate("""async () => {
      const strip = new (await import("./strip.js")).Strip({ name: "fresh" });
      document.body.append(strip.node);
      strip.draw({ times: [0, 1], lines: { measured: [0, 1] }, start: 0, end: 1 });
      for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
      return strip.canvas.getContext("2d").getImageData(0, 0, 300, 48).data.some(Boolean);
    }""")
