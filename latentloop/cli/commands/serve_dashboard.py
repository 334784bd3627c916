import os
import signal
import time
from contextlib import suppress
from typing import Annotated

import typer

from latentloop.cli.app import serve
from latentloop.cli.bus_options import Prefix


@serve.command("dashboard")
def serve_dashboard(
    broker: Annotated[str, typer.Option(help="The broker's URL.")] = "mqtt://127.0.0.1:1883",
    prefix: Prefix = "latentloop",
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The page's port; 0 takes a free one.")
    ] = 8050,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = False,
) -> None:
    """Serve a live page of every unit on a broker, until Ctrl-C.

    To listen beyond loopback, set LATENTLOOP_DASHBOARD_TOKEN to a secret of 16 characters or
    more, and open the page as /?token=SECRET.
    """
    from latentloop.bus.client import BrokerAddress
    from latentloop.cli.live import announce
    from latentloop.views.dashboard.access import TOKEN_VARIABLE
    from latentloop.views.dashboard.server import dashboard

    token = os.environ.get(TOKEN_VARIABLE) or None
    with dashboard(BrokerAddress.parse(broker), prefix, host, port, token) as url:
        announce(f"{url}?token=... (add your token)" if token else url, browser and not token)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(1)
