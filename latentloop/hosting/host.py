"""A process that serves one role for many units. It publishes only what it has stored."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable

import msgspec

from latentloop.bus import wire
from latentloop.bus.client import ANSWER_SECONDS, MqttClient
from latentloop.bus.endpoint import Endpoint
from latentloop.bus.messages import KINDS, Command, Message, Rejected, Role, Status, Unit
from latentloop.files.state import StateFile
from latentloop.hosting.config import Deployment
from latentloop.hosting.directory import Directory
from latentloop.hosting.fleet import Fleet
from latentloop.hosting.guard import plant_payloads
from latentloop.hosting.plans import Plan
from latentloop.hosting.station import Station

log = logging.getLogger(__name__)

ROUND_SECONDS = 0.1
GATHER_SECONDS = 0.005
VISITS_A_SECOND = 2000
STATIONS_AT_ONCE = 50
STATUSES_A_SECOND = 100
MAX_WAITING = 100_000
_OF_EVERY_UNIT = ("unit", "status")


class Host:
    """Resumes the stored units at once. They are heard from when the fleet is found to agree."""

    def __init__(
        self,
        role: Role,
        deployment: Deployment,
        plans: dict[str, Plan],
        store: StateFile,
        client: MqttClient,
    ) -> None:
        self.role, self.store, self.client = role, store, client
        self.stations: dict[str, Station] = {}
        self.fleet = Fleet(store.worker, deployment)
        self.received = self.sent = self.malformed = self.failures = 0
        self._prefix = deployment.prefix
        self._ours = f"{self._prefix}/"
        self._fleet_topic = f"{self._prefix}/workers/{role}/heartbeat"
        self._directory = Directory(role, plans, deployment.discover)
        self._readers: dict[str, list[Station]] = {}
        self._outgoing: deque[Message] = deque(maxlen=MAX_WAITING)
        self._commands: dict[str, Command] = {}  # the latest of each unit
        self._touched: set[Station] = set()
        self._round: list[Station] = []
        periods = [plan.mapping.unit.sample_time for plan in plans.values() if plan.mapping]
        self._longest_round = min(periods, default=math.inf) / 4
        self._next_round = self._connected_at = 0.0
        self._connections = 0
        self._speaking = self._busy = False
        everywhere = [wire.topic(self._prefix, None, kind) for kind in _OF_EVERY_UNIT]
        client.follow(dict.fromkeys([self._fleet_topic, *everywhere], 0))
        for name in store.units():
            if name in plans or deployment.discover:
                self.fleet.held.add(name)
                self.open(name)

    def pump(self, timeout: float) -> None:
        wait = 0 if self._round else min(timeout, max(self._next_round - time.monotonic(), 0))
        if wait and not self._busy and len(self.stations) > STATIONS_AT_ONCE:
            # A short pause lets many units share one write to the disk.
            time.sleep(pause := min(wait, GATHER_SECONDS))
            wait -= pause
        looked_at = time.monotonic()  # silence is known only up to here
        arrivals = self.client.arrivals(wait)
        self._busy = len(arrivals) > STATIONS_AT_ONCE
        now = time.monotonic()
        if self._connections != self.client.connections:
            self._on_connected(now)
        self.received += len(arrivals)
        # Decoding all before handling any keeps each job's code in the processor's cache.
        messages: list[Message] = []
        for topic, payload, retained in arrivals:
            try:
                self._route(topic, payload, retained, now, messages)
            except Rejected as error:
                self._reject(topic, error)
        for message in messages:
            if not message.every_tick and isinstance(message, (Unit, Status)):
                self._directory.hear(message, now)
            if station := self.stations.get(message.unit):
                self._contained(station, station.receive, message, now)
        self._keep_up(looked_at)
        for station in self._touched:
            if station.session and station.session.must_save:
                self._contained(station, station.session.save)
        self._touched.clear()
        self.store.commit()
        self._flush()

    def close(self) -> None:
        """Say goodbye. Nothing is stored here, since a stop is resumed from as a crash is."""
        for endpoint in self._endpoints():
            endpoint.report("stopped")
        self._flush()
        self._beat(time.monotonic(), stopped=True)

    def publish(self, message: Message) -> None:
        self._outgoing.append(message)

    def command(self, command: Command) -> None:
        self._commands[command.unit] = command

    def _route(
        self, topic: str, payload: bytes, retained: bool, now: float, messages: list[Message]
    ) -> None:
        if readers := self._readers.get(topic):
            for station in readers:
                self._contained(station, station.read, topic, payload, retained, now)
        elif topic == self._fleet_topic:
            for name in () if retained else self.fleet.hear(payload, now):
                log.warning("%s: another %s has it; standing by", name, self.role)
                self._shelve(name)
        elif topic.startswith(self._ours):
            messages.append(wire.decode(topic, payload))

    def _contained(self, station: Station, work: Callable[..., None], *arguments: object) -> None:
        """An error in one unit stays there. One of the state file ends the process."""
        self._touched.add(station)
        try:
            work(*arguments)
        except Rejected as error:
            self._reject(station.plan.name, error)
        except OSError:
            raise
        except Exception:
            if station.session:
                station.session.fail()
            else:
                log.exception("cannot serve %r", station.plan.name)

    def _reject(self, where: str, error: Rejected) -> None:
        self.malformed += 1
        if self.malformed.bit_count() == 1:  # the 1st, 2nd, 4th, ... so a flood stays readable
            log.warning(
                "ignored malformed message %d for %r: %s", self.malformed, where[:200], error
            )
        station = self.stations.get(wire.unit_of(where))
        if station and station.session:
            station.session.endpoint.reject(str(error))

    def _on_connected(self, now: float) -> None:
        self._connections, self._connected_at = self.client.connections, now
        self.fleet.lose_contact()
        for endpoint in self._endpoints():
            endpoint.reconnected()

    def _endpoints(self) -> list[Endpoint]:
        sessions = [station.session for station in self.stations.values() if station.session]
        return [endpoint for session in sessions for endpoint in session.endpoints.values()]

    def _keep_up(self, now: float) -> None:
        if self.fleet.due(now):
            self._share_out(now)
            self._beat(now)
        if not self._round and now >= self._next_round:
            self._round = list(self.stations.values())
            seconds = max(len(self._round) / VISITS_A_SECOND, ROUND_SECONDS)
            self._next_round = now + min(seconds, self._longest_round)
        heartbeat_seconds = max(len(self.stations) / STATUSES_A_SECOND, 1)
        drained, may_save = self.client.drained, 2
        for station in self._round[-STATIONS_AT_ONCE:]:
            if self.stations.get(station.plan.name) is station:
                self._contained(station, station.keep_up, now, drained, heartbeat_seconds)
                if may_save and station.session and station.session.save_is_due(now):
                    station.session.must_save, may_save = True, may_save - 1
        del self._round[-STATIONS_AT_ONCE:]

    def _share_out(self, now: float) -> None:
        unheard = self.client.connected and not self.fleet.echoed and self.fleet.beats > 8
        if unheard and now > self._connected_at + ANSWER_SECONDS:
            raise ConnectionError(
                f"the broker at {self.client.address} accepts a subscription to "
                f"{self._fleet_topic} but passes no message on it; check its access rules"
            )
        for name, station in list(self.stations.items()):
            if self._directory.has_gone(name, station.heard_plant_at, now):
                self.fleet.held.discard(name)
                self._shelve(name)
        for name in self.fleet.share_out(self._directory.servable(now), now):
            try:
                self.open(name)
            except ValueError as error:
                log.error("%s", error)

    def _beat(self, now: float, stopped: bool = False) -> None:
        beat = self.fleet.beat(now)
        beat.state = "stopped" if stopped else "running"
        beat.received, beat.sent, beat.malformed = self.received, self.sent, self.malformed
        beat.dropped, beat.failures = self.client.dropped, self.failures
        self.client.publish(self._fleet_topic, msgspec.json.encode(beat))

    def open(self, name: str) -> None:
        plan, inherited = self._directory.plan(name), name in self.fleet.inherited
        station = self.stations[name] = Station(plan, self, inherited)
        self._touched.add(station)
        plant_topics = self._plant_topics(station)
        for topic in plant_topics:
            self._readers.setdefault(topic, []).append(station)
        self.client.follow(self._own_topics(station) | plant_topics)
        if unit := self._directory.described(name):
            station.offer(unit)

    def _shelve(self, name: str) -> None:
        if (station := self.stations.pop(name, None)) is None:
            return
        if station.session:
            self._contained(station, station.session.save)
        self._touched.discard(station)
        self.store.shelve(name)
        self._outgoing = deque((m for m in self._outgoing if m.unit != name), MAX_WAITING)
        unused = list(self._own_topics(station))
        for topic in self._plant_topics(station):
            self._readers[topic].remove(station)
            unused += [] if self._readers[topic] else [topic]
        self.client.unsubscribe(unused)

    def _plant_topics(self, station: Station) -> dict[str, int]:
        mapping = station.plan.mapping
        return mapping.topics if mapping and self.role == "monitor" else {}

    def _own_topics(self, station: Station) -> dict[str, int]:
        own = {self.role, "plant"} if self._plant_topics(station) else {self.role}
        kinds = [k for k in KINDS if k not in _OF_EVERY_UNIT and wire.SENDERS.get(k) not in own]
        kinds += ["model"] if station.inherited else []
        return {wire.topic(self._prefix, station.plan.name, kind): 0 for kind in kinds}

    def _flush(self) -> None:
        commands, self._commands = self._commands, {}
        if not self._speaking and not self.fleet.settled(time.monotonic()):
            return
        self._speaking = True
        for command in commands.values():
            station = self.stations.get(command.unit)
            if station and station.plan.mapping and self._may_command(command):
                # QoS 0, so that no client or broker keeps a command to deliver later.
                for topic, payload in plant_payloads(command, station.plan.mapping).items():
                    self.client.publish(topic, payload)
        with self.client.together():
            for message, payload in [(each, wire.encode(each)) for each in self._outgoing]:
                if len(payload) > wire.MAX_PAYLOAD_BYTES:
                    log.error("%s: a %s message is too large to send", message.unit, message.kind())
                elif type(message) is not Command or self.fleet.settled(time.monotonic()):
                    topic = wire.topic(self._prefix, message.unit, message.kind())
                    qos = wire.quality_of_service(message)
                    self.client.publish(topic, payload, qos, message.retained)
        self.sent += len(self._outgoing)
        self._outgoing.clear()

    def _may_command(self, command: Command) -> bool:
        unexpired = time.time() * 1000 < (command.expires_ts or 0)
        return unexpired and self.fleet.settled(time.monotonic())
