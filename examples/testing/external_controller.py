"""A controller in another process. Any language with an MQTT client can do the same.

latentloop test heater --controller "run:python external_controller.py"
"""

import json
import os
from urllib.parse import urlsplit

from paho.mqtt import subscribe

GAIN, INTEGRAL_TIME = 0.9, 20.0
runs = {}


def decide(client, _, message):
    question = json.loads(message.payload)
    if question["step"] == 0:
        context = question["context"]
        runs[question["run"]] = {**context, "integral": context["u0"][0], "step": 0, "u": []}
    run = runs[question["run"]]
    if question["step"] > run["step"]:  # a repeated question gets the same answer
        wanted = run["integral"] + GAIN * (question["setpoint"][0] - question["y"][0])
        u = min(max(wanted, run["u_min"][0]), run["u_max"][0])
        run["integral"] += run["sample_time"] / INTEGRAL_TIME * (u - run["integral"])
        run.update(step=question["step"], u=[u])
    answer = {"unit": "external", "run": question["run"], "step": run["step"], "u": run["u"]}
    client.publish("latentloop/external/decision", json.dumps(answer))


broker = urlsplit(os.environ["LATENTLOOP_BROKER"])
subscribe.callback(decide, "latentloop/external/decide", hostname=broker.hostname, port=broker.port)
