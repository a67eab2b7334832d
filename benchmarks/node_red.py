"""The peer: Node-RED with MQTT in, one stateful threshold rule, and batched writes to InfluxDB."""

import json
import subprocess
import time
from pathlib import Path
from urllib.request import urlopen

from tests.servers import Process, free_port, wait_for

PACKAGES = ("node-red@4.1.18", "node-red-contrib-influxdb@0.7.0")  # Node-RED 5 needs Node.js 22
HOME = Path(__file__).parents[1] / "build" / "node-red"

RULE = """
const [, , group, device] = msg.topic.split("/");
const { over, points } = context.get("state");
const alerts = [];
for (const row of Array.isArray(msg.payload) ? msg.payload : [msg.payload]) {
    const { time, ...fields } = row;
    const speeding = row.speed > row.speed_limit + 10;
    if (speeding && !over.get(device)) alerts.push({ topic: `peer/${device}/alerts`, payload: row });
    over.set(device, speeding);
    points.push({ measurement: "readings", tags: { group, device }, fields, timestamp: time * 1000 });
}
return [points.length >= 5000 ? { payload: points.splice(0) } : null, alerts];
"""
START = """
const state = { over: new Map(), points: [] };
context.set("state", state);
setInterval(() => state.points.length && node.send([{ payload: state.points.splice(0) }, null]), 500);
"""


def node_red(folder, broker, influx):
    if not (HOME / "node_modules").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", HOME, *PACKAGES], check=True)
    urlopen(f"{influx.url}/query", b"q=CREATE DATABASE roadwatch").close()
    on_tab = [
        {"id": "in", "type": "mqtt in", "topic": "roadwatch/v1/+/+/telemetry", "qos": "1", "datatype": "json",
         "broker": "broker", "wires": [["rule"]]},
        {"id": "rule", "type": "function", "func": RULE, "initialize": START, "outputs": 2,
         "wires": [["store"], ["out"]]},
        {"id": "store", "type": "influxdb batch", "influxdb": "influx", "precision": "ms", "wires": []},
        {"id": "out", "type": "mqtt out", "qos": "1", "broker": "broker", "wires": []},
    ]  # fmt: skip
    flows = [
        {"id": "tab", "type": "tab"},
        {"id": "broker", "type": "mqtt-broker", "broker": "127.0.0.1", "port": broker.port, "protocolVersion": 4},
        {"id": "influx", "type": "influxdb", "hostname": "127.0.0.1", "port": influx.port, "protocol": "http",
         "database": "roadwatch", "influxdbVersion": "1.x"},
        *(node | {"z": "tab", "x": 0, "y": 0} for node in on_tab),
    ]  # fmt: skip
    settings = {
        "uiHost": "127.0.0.1", "uiPort": free_port(), "httpAdminRoot": False, "httpNodeRoot": False,
        "telemetry": {"enabled": False}, "flowFile": "flows.json", "credentialSecret": False,
        "nodesDir": str(HOME / "node_modules" / "node-red-contrib-influxdb"),
    }  # fmt: skip
    command = ["node", HOME / "node_modules/node-red/red.js", "--no-telemetry", "-u", ".", "-s", "settings.js"]
    process = Process(command, folder)
    (folder / "flows.json").write_text(json.dumps(flows))
    (folder / "settings.js").write_text(f"module.exports = {json.dumps(settings)}")
    process.start()
    wait_for(lambda: "Connected to broker" in process.log.read_text() or not process.running, "Node-RED")
    assert process.running, process.log.read_text()
    time.sleep(2)  # it logs the connection before it has subscribed
    return process
