import asyncio
import time

import pytest
import websockets.sync.client
from msgspec.structs import replace
from paho.mqtt import client as paho
from websockets.exceptions import InvalidStatus

from latentloop.bus.client import BrokerAddress, MqttClient
from latentloop.bus.connect import open_bus
from latentloop.bus.embedded import embedded_broker
from latentloop.bus.memory import MemoryBus
from latentloop.bus.messages import Operate
from latentloop.bus.mqtt import MqttBus
from latentloop.bus.shortcut import Shortcut
from latentloop.runtime.clock import Clock
from latentloop.runtime.local_unit import LocalUnit
from latentloop.runtime.pump import Pump
from tests.brokers import free_port, is_listening, wait_until
from tests.bus.ring import Controller, Listener, Monitor, Plant, in_order


def ring(bus, samples, services=(Monitor, Controller), **clock):
    observer, clock, pump = Listener(), Clock(Plant(samples), **clock), Pump(bus)
    bus.subscribe("a/unit")
    LocalUnit("a/unit", "run", clock, [observer, *(make() for make in services)]).join(pump)
    return observer, clock, pump


def finish(pump, clock, step=None):
    while not clock.done and clock.plant.step != step:
        pump.pump(clock.advance())


@pytest.mark.parametrize("broker", ["memory", "embedded"])
def test_every_bus_gives_the_same_order(broker):
    with open_bus(broker) as bus:
        observer, clock, pump = ring(bus, 20)
        finish(pump, clock)
    assert observer.heard == in_order(20)


def test_a_dashboard_on_the_embedded_broker_hears_a_whole_run_and_is_heard_once():
    with open_bus("embedded") as bus, MqttClient(bus.client.address) as client:
        dashboard, heard = MqttBus(client), []
        dashboard.subscribe(None)
        observer, clock, pump = ring(bus, 300)
        order = Operate(unit="a/unit", run="run", action="upset")
        dashboard.publish(order)
        bus.publish(replace(order, step=1))
        while not clock.done:
            pump.pump(clock.advance())
            heard += dashboard.receive(0)
        # The run may be over before the orders have been to the broker and back.
        wait_until(lambda: pump.pump(0.01) or {("operate", 0), ("operate", 1)} <= {*observer.heard})
        pump.close()
        wait_until(
            lambda: heard.extend(dashboard.receive(0.01)) or sum(m.seq > 0 for m in heard) >= 1500
        )
        assert not bus.client.dropped
    assert sorted((m.kind(), m.step) for m in heard if m.seq) == sorted(in_order(300))
    assert [each for each in observer.heard if each[0] != "operate"] == in_order(300)
    assert sorted(step for kind, step in observer.heard if kind == "operate") == [0, 1]


def test_lock_step_survives_a_broker_that_is_killed(mosquitto):
    with open_bus(mosquitto.url) as bus:
        observer, clock, pump = ring(bus, 20)
        finish(pump, clock, step=10)
        mosquitto.kill()
        pump.pump(0.01)
        mosquitto.start()
        finish(pump, clock)
    assert observer.heard == in_order(20)


def test_a_malformed_message_is_counted_and_reported_and_the_loop_goes_on(mosquitto, caplog):
    with open_bus(mosquitto.url) as bus, MqttClient(BrokerAddress.parse(mosquitto.url)) as other:
        observer, clock, pump = ring(bus, 20)
        other.subscribe("latentloop/+/status")
        other.publish("latentloop/a%2Funit/sample", b"{broken")
        while not bus.malformed:
            pump.pump(0.1)
        finish(pump, clock)
        pump.close()
        while not any(b'"malformed":1' in payload for _, payload in other.poll(0.1)):
            pump.pump(0)
    assert observer.heard == in_order(20)
    assert "malformed message 1 on 'latentloop/a%2Funit/sample'" in caplog.text


def test_a_burst_of_large_and_small_messages_arrives_whole_and_in_order(mosquitto):
    payloads = [bytes([k % 256]) * (3 * 2**20 if k % 150 == 1 else k) for k in range(700)]
    with MqttClient(BrokerAddress.parse(mosquitto.url)) as client:
        client.subscribe("burst")
        with client.together():
            for payload in payloads:
                client.publish("burst", payload)
        heard = []
        wait_until(lambda: heard.extend(client.poll(0.1)) or len(heard) == len(payloads))
        assert not client.poll(0) and client.drained
    assert heard == [("burst", payload) for payload in payloads]


def test_the_embedded_broker_sends_qos_0_whole_and_in_order_to_its_subscribers_alone():
    payloads = [bytes([k]) * size for k, size in enumerate([0, 1, 120, 130, 20_000, 3 * 2**20, 5])]
    with (
        embedded_broker() as address,
        MqttClient(address) as sender,
        MqttClient(address) as reader,
    ):
        reader.subscribe("plant/+/flow", qos=1)
        with sender.together():
            for payload in payloads:
                sender.publish("plant/a/level", b"not asked for")
                sender.publish("plant/é/flow", payload)
        heard = []
        wait_until(lambda: sender.poll(0) or heard.extend(reader.poll(0.01)) or len(heard) >= 7)
    assert heard == [("plant/é/flow", payload) for payload in payloads]


def test_a_page_on_a_websocket_hears_qos_0_from_a_plain_client():
    port, heard = free_port(), []
    page = paho.Client(paho.CallbackAPIVersion.VERSION2, transport="websockets")
    page.on_subscribe = lambda *_: heard.append("subscribed")
    page.on_message = lambda _client, _data, message: heard.append(message.payload)
    with embedded_broker(websocket_port=port) as address, MqttClient(address) as sender:
        page.connect(address.host, port)
        page.subscribe("flow")
        wait_until(lambda: page.loop(0.01) or heard)
        for payload in (b"1", b"2"):
            sender.publish("flow", payload)
        wait_until(lambda: page.loop(0.01) or len(heard) == 3)
        page.disconnect()
    assert heard == ["subscribed", b"1", b"2"]


def test_packets_cut_anywhere_are_forwarded_only_once_the_client_is_admitted():
    connect, ping, publish = b"\x10\x02hi", b"\xc0\x00", b"\x30\x83\x01\x00\x01t" + b"x" * 128
    forwarded = []

    async def left_to_the_broker():
        stream = Shortcut()
        stream.feed_data(connect + publish)
        stream.forward = lambda topic, packet, at: not forwarded.append((topic, packet[at:]))
        for byte in publish + ping + publish:
            stream.feed_data(bytes([byte]))
        stream.feed_eof()
        return await stream.read()

    assert asyncio.run(left_to_the_broker()) == connect + publish + ping
    assert forwarded == [(b"t", b"x" * 128)] * 2


def test_the_paced_clock_keeps_to_the_wall_clock_and_waits_for_no_answer():
    bus, start = MemoryBus(), time.monotonic()
    observer, clock, pump = ring(bus, 11, services=(), speed=50)
    finish(pump, clock, step=10)
    assert observer.heard[-1] == ("sample", 10)
    assert time.monotonic() - start >= 0.2


def test_lock_step_gives_up_on_a_controller_that_never_answers():
    bus = MemoryBus()
    _, clock, pump = ring(bus, 5, services=(), patience=0.05)
    with pytest.raises(TimeoutError, match="no controller answered sample 0"):
        finish(pump, clock)


def test_the_embedded_broker_frees_its_ports_and_refuses_other_sites_pages():
    port = free_port()
    with embedded_broker(websocket_port=port) as address:
        url, mqtt = f"ws://127.0.0.1:{port}", {"subprotocols": ["mqtt"], "proxy": None}
        with websockets.sync.client.connect(url, origin="http://localhost:1880", **mqtt) as page:
            assert page.subprotocol == "mqtt"
        with pytest.raises(InvalidStatus, match="403"):
            websockets.sync.client.connect(url, origin="http://localhost.example", **mqtt)
        with pytest.raises(ConnectionError, match="cannot start"), embedded_broker(address.port):
            pass
    assert not is_listening(address.port)
    assert not is_listening(port)


@pytest.mark.parametrize(
    ("broker", "cause"),
    [
        ("localhost", "not embedded, memory or mqtt"),
        ("http://127.0.0.1", "not a broker URL"),
        ("mqtt://me:secret@127.0.0.1", "must not hold a user or a password$"),
    ],
)
def test_a_wrong_broker_is_named(broker, cause):
    with pytest.raises(ValueError, match=cause), open_bus(broker):
        pass
