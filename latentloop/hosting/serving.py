"""Opens a host on its state file and its broker."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from latentloop.bus.client import BrokerAddress, MqttClient
from latentloop.bus.messages import Role
from latentloop.files.state import StateFile
from latentloop.hosting.config import Deployment
from latentloop.hosting.host import Host
from latentloop.hosting.plans import Plan
from latentloop.models.threads import one_thread


@contextmanager
def tuned_interpreter() -> Iterator[None]:
    """For a process that does nothing but serve."""
    interval, thresholds = sys.getswitchinterval(), gc.get_threshold()
    # Each read or write would otherwise wait 5 ms for a fit in the background to let go.
    sys.setswitchinterval(0.0001)
    # A full collection that walks the libraries' objects holds up every unit.
    gc.freeze()
    gc.set_threshold(20_000)
    try:
        with one_thread():  # the same digits as `run` gives
            yield
    finally:
        sys.setswitchinterval(interval)
        gc.set_threshold(*thresholds)
        gc.unfreeze()


@contextmanager
def open_host(
    role: Role, deployment: Deployment, plans: dict[str, Plan], state: Path
) -> Iterator[Host]:
    address = BrokerAddress.parse(deployment.broker)
    mappings = [plan.mapping for plan in plans.values() if plan.mapping]
    # Only batches and grades are worth the broker's keeping while we are away.
    lasting = role == "monitor" and any(any(each.topics.values()) for each in mappings)
    with StateFile(state, role) as store:
        client = MqttClient(address, session=store.worker if lasting else "")
        host = Host(role, deployment, plans, store, client)
        with client:
            yield host
            host.close()
