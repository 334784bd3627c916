"""What the dashboard's tests and benchmarks share: runs' messages, their check, and long runs."""

import base64
import html
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from jsonschema import Draft7Validator

from benchmarks.harness import ROOT
from latentloop.bus.memory import MemoryBus
from latentloop.bus.messages import Message
from latentloop.scenarios.loop import Loop
from latentloop.scenarios.result import Result
from latentloop.scenarios.runner import drive


class _Tap(list[Message]):
    role = "observer"

    def handle(self, message: Message) -> Sequence[Message]:
        self.append(message)
        return ()


def record(loop: Loop) -> list[Message]:
    bus, tap = MemoryBus(), _Tap()
    loop.services.append(tap)
    if problem := drive(bus, [loop.attach(bus)]):
        raise RuntimeError(problem)
    return tap


def checker() -> Callable[[str, bytes], list[str]]:
    """What is wrong with a payload of a kind. Here a key that is not documented is wrong too."""
    document = json.loads((ROOT / "docs" / "asyncapi.json").read_bytes())
    components, validators = document["components"], {}
    for kind in document["channels"]:
        name = components["messages"][kind]["payload"]["$ref"].rpartition("/")[2]
        strict = components["schemas"][name] | {"additionalProperties": False}
        validators[kind] = Draft7Validator(strict | {"components": components})
    return lambda kind, payload: [
        error.message for error in validators[kind].iter_errors(json.loads(payload))
    ]


def lengthened(result: Result, length: int) -> Result:
    """The run over and over, with its batches, events and setpoints, for `length` samples."""
    starts = range(0, length, len(result.samples))
    samples = pd.concat([result.samples] * len(starts), ignore_index=True).head(length)
    first, last = result.batches["first_step"], result.batches["last_step"]
    batches = [result.batches.assign(first_step=first + k, last_step=last + k) for k in starts]

    def repeated(messages: list) -> list:
        return [msgspec.structs.replace(m, step=m.step + k) for k in starts for m in messages]

    return replace(
        result,
        samples=samples.assign(time=samples.index * result.unit.sample_time),
        batches=pd.concat(batches, ignore_index=True),
        events=repeated(result.events),
        setpoints=repeated(result.setpoints),
    )


def charted_peak(report: Path, name: str) -> float:
    """The highest point of the traces called `name`."""
    figures = re.findall("data-figure='([^']*)'", report.read_text(encoding="utf-8"))
    traces = [trace for each in figures for trace in json.loads(html.unescape(each))["data"]]
    packed = [trace["y"] for trace in traces if trace.get("name") == name]
    return max(np.nanmax(np.frombuffer(base64.b64decode(y["bdata"]), y["dtype"])) for y in packed)
