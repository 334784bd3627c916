"""From what a user types after `--broker` to a bus."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from latentloop.bus.client import BrokerAddress, MqttClient
from latentloop.bus.direct import DirectBus
from latentloop.bus.memory import MemoryBus
from latentloop.bus.mqtt import MqttBus
from latentloop.bus.wire import DEFAULT_PREFIX

Bus = MemoryBus | MqttBus


@contextmanager
def open_bus(
    broker: str, prefix: str = DEFAULT_PREFIX, port: int = 0, websocket_port: int | None = None
) -> Iterator[Bus]:
    """Open `memory`, `embedded` (listening on the given ports) or a broker's URL."""
    if broker == "memory":
        yield MemoryBus()
        return
    with ExitStack() as stack:
        if broker == "embedded":
            from latentloop.bus.embedded import embedded_broker  # amqtt is slow to import

            address = stack.enter_context(embedded_broker(port, websocket_port))
        elif "://" in broker:
            address = BrokerAddress.parse(broker)
        else:
            raise ValueError(f"the broker {broker!r} is not embedded, memory or mqtt://host:port")
        kind = DirectBus if address.embedded else MqttBus
        yield kind(stack.enter_context(MqttClient(address)), prefix)
