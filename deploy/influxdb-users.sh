#!/bin/bash
# InfluxDB's image runs this once, after its set-up. Neither user can do anything outside the one bucket.
set -euo pipefail

bucket=$(influx bucket list --name "$DOCKER_INFLUXDB_INIT_BUCKET" --hide-headers | cut -f 1)
influx v1 dbrp create --db "$DOCKER_INFLUXDB_INIT_BUCKET" --rp autogen --bucket-id "$bucket" --default
influx v1 auth create --username worker --password "$WORKER_PASSWORD" --read-bucket "$bucket" --write-bucket "$bucket"
influx v1 auth create --username grafana --password "$GRAFANA_PASSWORD" --read-bucket "$bucket"
