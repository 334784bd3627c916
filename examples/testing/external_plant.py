"""A plant in another process.

latentloop test tank.scenario.toml --plant "run:python external_plant.py"
"""

import json
import math
import os
from urllib.parse import urlsplit

from paho.mqtt import subscribe

runs = {}


def advance(client, _, message):
    question = json.loads(message.payload)
    if question["step"] == 0:
        runs[question["run"]] = {**question["context"], "level": 1.0, "step": 0}
    run = runs[question["run"]]
    if question["step"] > run["step"]:  # a repeated question gets the same answer
        rise = run["sample_time"] * (question["u"][0] - 0.5 * math.sqrt(run["level"])) / 8
        run.update(step=question["step"], level=max(run["level"] + rise, 0.0))
    answer = {"unit": "external", "run": question["run"], "step": run["step"], "y": [run["level"]]}
    client.publish("latentloop/external/response", json.dumps(answer))


broker = urlsplit(os.environ["LATENTLOOP_BROKER"])
subscribe.callback(
    advance, "latentloop/external/advance", hostname=broker.hostname, port=broker.port
)
