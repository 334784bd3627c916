"""Brokers that refuse, fall silent or cut corners."""

import json
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest

from latentloop.bus.access import Access
from latentloop.bus.client import BrokerAddress, MqttClient
from latentloop.bus.connect import open_bus
from latentloop.bus.embedded import embedded_broker
from latentloop.bus.memory import MemoryBus
from latentloop.bus.messages import Health
from latentloop.runtime import clock
from tests.brokers import QUICK, Mosquitto, program, wait_until
from tests.bus.cable import Cable
from tests.bus.test_brokers import finish, ring

EXAMPLES = Path(__file__).parents[2] / "examples" / "deployment"


def poll(client, seconds):
    end, heard = time.monotonic() + seconds, []
    while time.monotonic() < end:
        heard += client.poll(0.01)
    return heard


@pytest.mark.parametrize(
    ("limit", "size", "cause"),
    [
        ("retain_available false", 10, "its support for retain"),
        (
            "max_packet_size 1000",
            2000,
            "2,000 bytes, retained, on a/model: check its limit on size",
        ),
    ],
)
def test_a_refused_publish_is_named_and_backed_off_from(tmp_path, caplog, limit, size, cause):
    with (
        Mosquitto(tmp_path, f"{QUICK}\n{limit}") as broker,
        MqttClient(BrokerAddress.parse(broker.url)) as client,
    ):
        client.publish("a/model", bytes(size), qos=1, retain=True)
        poll(client, 0.8)
        assert client.connections <= 3
        wait_until(lambda: client.poll(0.01) or cause in caplog.text, 10)


def test_a_dead_connection_is_noticed_and_a_quiet_or_neglected_one_is_kept(mosquitto):
    with (
        Cable(mosquitto.port) as cable,
        MqttClient(BrokerAddress.parse(cable.url), patience=0.4) as client,
    ):
        poll(client, 0.3)
        time.sleep(0.6)
        poll(client, 0.1)
        assert client.connected and client.connections == 1
        cable.dead = True
        wait_until(lambda: client.poll(0.01) or not client.connected, 5)
        cable.dead = False
        wait_until(lambda: client.poll(0.01) or client.connected, 10)


def test_an_answer_lost_to_ctrl_c_is_not_awaited_for_ever(mosquitto):
    with MqttClient(BrokerAddress.parse(mosquitto.url), patience=0.3) as client:
        client.subscribe("a/status")
        client.publish("a/batch", b"", qos=1)
        client._socket.wait(5)
        client._socket._raw.recv(100)  # as when the signal comes just as a read returns
        client.publish("a/status", b"stopped", qos=1)
        client.wait_for_broker()
        assert client.connected and poll(client, 0.1) == [("a/status", b"stopped")]


def test_no_request_holds_more_filters_than_aws_iot_takes(mosquitto):
    with Cable(mosquitto.port) as cable, MqttClient(BrokerAddress.parse(cable.url)) as client:
        client.follow({f"f/{k:02}": 0 for k in range(20)})
        client.subscribe("last")
        stream, counts = bytes(cable.upstream), []
    while stream:  # each of these packets is under 128 bytes, so one byte gives its length
        packet, stream = stream[: 2 + stream[1]], stream[2 + stream[1] :]
        counts += [packet.count(b"f/")] if packet[0] == 0x82 else []
    assert counts == [8, 8, 4, 0]


def test_the_embedded_broker_keeps_what_a_lasting_session_has_not_acknowledged():
    with embedded_broker() as address, MqttClient(address) as plant:
        plant.subscribe("lot", 1)
        with MqttClient(address, session="monitor") as monitor:
            monitor.subscribe("lot", 1)
            plant.publish("lot", b"read but not stored", qos=1)
            wait_until(lambda: monitor.poll(0.01))
        poll(plant, 1.2)  # it sweeps away sessions once a second
        plant.publish("lot", b"sent meanwhile", qos=1)
        wait_until(lambda: plant.poll(0.01))
        heard = []
        with MqttClient(address, session="monitor") as monitor:
            wait_until(lambda: heard.extend(monitor.poll(0.01)) or len(heard) > 1, 5)
    assert [payload for _, payload in heard] == [b"read but not stored", b"sent meanwhile"]


def test_the_embedded_broker_sends_retained_messages_only_to_their_subscribers():
    with embedded_broker() as address, MqttClient(address) as monitor:
        monitor.subscribe("latentloop/#")
        monitor.publish("latentloop/dryer/unit", b"{}", qos=1, retain=True)
        wait_until(lambda: monitor.poll(0.01))
        with MqttClient(address) as dryer:
            dryer.subscribe("plant/dryer/set/+")
            assert poll(dryer, 0.1) == []
            dryer.subscribe("latentloop/+/unit")
            assert wait_until(lambda: dryer.poll(0.01)) == [("latentloop/dryer/unit", b"{}")]


def test_a_slow_loop_in_memory_blames_no_broker(monkeypatch, caplog):
    monkeypatch.setattr(clock, "STALL_SECONDS", -1)
    finish(*reversed(ring(MemoryBus(), 60)[1:]))
    assert not caplog.text


def test_strict_checks_pass_our_recipes_certificates_and_name_what_others_lack(
    tmp_path, monkeypatch
):
    lenient = ssl.create_default_context

    def as_in_python_3_13(**arguments):
        context = lenient(**arguments)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def connect():
        subprocess.run(recipe, cwd=tmp_path, check=True, capture_output=True)
        files = f"certfile {tmp_path}/broker.crt\nkeyfile {tmp_path}/broker.key"
        with Mosquitto(tmp_path, f"{QUICK}\n{files}") as broker:
            address = BrokerAddress("127.0.0.1", broker.port, tls=True)
            with MqttClient(address, Access(ca=str(tmp_path / "ca.crt"))) as client:
                return client.connected

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    openssl, recipe = program("openssl"), ["sh", EXAMPLES / "certificates.sh", "IP:127.0.0.1"]
    assert connect()
    plain = "req -new -x509 -extensions v3_ca -key ca.key -out ca.crt -subj /CN=mosquitto"
    subprocess.run([openssl, *plain.split()], cwd=tmp_path, check=True, capture_output=True)
    with pytest.raises(ConnectionError, match=r"key usage.*3\.13.*certificates\.sh"):
        connect()


def test_grafana_is_given_no_null(mosquitto):
    folder = EXAMPLES.with_name("dashboards")
    panels = json.loads((folder / "grafana-dashboard.json").read_text())["panels"]
    relay = [sys.executable, folder / "grafana-relay.py", str(mosquitto.port)]
    with subprocess.Popen(relay) as process, open_bus(mosquitto.url) as bus:
        try:
            for panel in panels:
                bus.client.subscribe(panel["targets"][0]["topic"].replace("${unit}", "a"))
            heard = wait_until(lambda: bus.publish(Health(unit="a", t2=1)) or bus.client.poll(0.05))
        finally:
            process.kill()
    said = json.loads(heard[0][1])
    assert said["t2"] == 1 and None not in said.values()
