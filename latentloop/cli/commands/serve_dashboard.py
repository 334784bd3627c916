import os
import time
from contextlib import suppress
from typing import Annotated

import typer

from latentloop.cli.bus_options import LOCAL_BROKER, BrokerUrl, Prefix
from latentloop.cli.stopping import terminate_as_interrupt


def serve_dashboard(
    broker: BrokerUrl = LOCAL_BROKER,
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
        with terminate_as_interrupt(), suppress(KeyboardInterrupt):
            while True:
                time.sleep(1)
