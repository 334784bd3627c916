"""The least that a monitor could do: answer each sample with its own bytes."""

import socket
import sys

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion


def echo(client, _data, message):
    client.publish(message.topic.removesuffix("sample") + "health", message.payload, message.qos)


if __name__ == "__main__":
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_socket_open = lambda _client, _data, connection: connection.setsockopt(
        socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
    )
    client.on_connect = lambda *_: client.subscribe("latentloop/+/sample", 1)
    client.on_message = echo
    client.connect("127.0.0.1", int(sys.argv[1]))
    client.loop_forever()
