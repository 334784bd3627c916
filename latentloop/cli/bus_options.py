"""Options that the commands which use a bus share."""

from typing import Annotated

import typer

LOCAL_BROKER = "mqtt://127.0.0.1:1883"

BrokerUrl = Annotated[str, typer.Option(help="mqtt://host:port or mqtts://host:port.")]
Broker = Annotated[
    str, typer.Option(help="embedded, memory, or a URL: mqtt://host:port or mqtts://host:port.")
]
Prefix = Annotated[str, typer.Option(help="The start of every topic.")]
Port = Annotated[
    int, typer.Option(min=0, max=65535, help="The embedded broker's port; 0 takes a free one.")
]
WebsocketPort = Annotated[
    int | None, typer.Option(min=1, max=65535, help="Also serve MQTT over websockets here.")
]
Speed = Annotated[
    float | None, typer.Option(help="Samples a second by the wall clock, instead of lock-step.")
]
