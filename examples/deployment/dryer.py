"""Stands in for a plant that knows nothing of latentloop: `python dryer.py [PORT]`."""

import itertools
import json
import random
import sys
import time

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

PERIOD, LOT_SAMPLES = 0.1, 20
tags = {"steam": 5.0, "belt": 2.0, "moisture": 8.0, "outlet": 60.0}


def obey(_client, _data, message):
    command = json.loads(message.payload)
    if time.time() * 1000 <= command["expires_ts"]:
        tags[message.topic.rpartition("/")[2]] = command["value"]


client = Client(CallbackAPIVersion.VERSION2)
client.on_connect = lambda *_: client.subscribe("plant/dryer/set/+")
client.on_message = obey
client.connect("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 1883)
client.loop_start()

start, first_lot, wetness = time.monotonic(), int(time.time()), 0.0
for step in itertools.count():
    steam, belt = tags["steam"] - 5, tags["belt"] - 2
    tags["moisture"] += 0.3 * (8 - 0.8 * steam + 2 * belt - tags["moisture"]) + random.gauss(0, 0.1)
    tags["outlet"] += 0.2 * (60 + 4 * steam - 2 * belt - tags["outlet"]) + random.gauss(0, 0.2)
    lot = first_lot + step // LOT_SAMPLES
    if step % LOT_SAMPLES == 0:
        client.publish("plant/dryer/lot", f"L{lot}", qos=1)
        wetness = 0.0
    for name, value in tags.items():
        reading = {"value": value, "time": int(time.time() * 1000)}
        client.publish(f"plant/dryer/data/{name}", json.dumps(reading))
    wetness += tags["moisture"] / LOT_SAMPLES
    if step % LOT_SAMPLES == LOT_SAMPLES - 1:
        grade = {"lot": f"L{lot}", "release": "released" if wetness < 8.5 else "rejected"}
        client.publish("plant/dryer/lab", json.dumps(grade), qos=1)
    time.sleep(max(start + (step + 1) * PERIOD - time.monotonic(), 0))
