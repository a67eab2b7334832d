# First run `roadwatch init --compose --host NAME` in this folder: it writes .env, roadwatch.toml and secrets/.
# See docs/operations.md.

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # which rotates

x-roadwatch: &roadwatch
  <<: *service
  build: {context: ., dockerfile: deploy/Dockerfile}
  init: true

x-site: &site
  <<: *roadwatch
  user: ${SITE_USER:?run roadwatch init --compose first}
  environment:
    ROADWATCH_BROKER__URLS: '["mqtts://mosquitto:${MQTT_PORT:?}"]'
    ROADWATCH_STORE__INFLUX: http://influxdb:8086
    ROADWATCH_STORE__USERNAME: worker
    ROADWATCH_STORE__PASSWORD: ${INFLUX_WORKER_PASSWORD:?}
    ROADWATCH_WORKER__RETRAIN: "false"
  depends_on:
    mosquitto: {condition: service_healthy}
    influxdb: {condition: service_healthy}

services:
  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0.22
    user: ${SITE_USER:?run roadwatch init --compose first}
    working_dir: /broker
    command: [mosquitto, -c, mosquitto.conf]
    volumes: ["./secrets/mosquitto:/broker"]
    ports: ["${MQTT_PORT:?}:${MQTT_PORT:?}"]
    ulimits: {nofile: 65536}
    healthcheck: # its login may read and write nothing
      test:
        [CMD, mosquitto_sub, -h, localhost, -p, "${MQTT_PORT:?}", --cafile, ca.crt,
         -u, health, -P, "${MQTT_HEALTH_PASSWORD:?}", -t, health, -E]
      interval: 20s

  influxdb:
    <<: *service
    image: influxdb:2.7.12
    user: influxdb
    environment:
      DOCKER_INFLUXDB_INIT_MODE: setup
      DOCKER_INFLUXDB_INIT_ORG: roadwatch
      DOCKER_INFLUXDB_INIT_BUCKET: roadwatch
      DOCKER_INFLUXDB_INIT_USERNAME: admin
      DOCKER_INFLUXDB_INIT_PASSWORD: ${INFLUX_ADMIN_PASSWORD:?}
      DOCKER_INFLUXDB_INIT_ADMIN_TOKEN: ${INFLUX_ADMIN_TOKEN:?}
      WORKER_PASSWORD: ${INFLUX_WORKER_PASSWORD:?}
      GRAFANA_PASSWORD: ${INFLUX_GRAFANA_PASSWORD:?}
      INFLUXD_REPORTING_DISABLED: "true"
    volumes:
      - influxdb:/var/lib/influxdb2
      - influxdb-settings:/etc/influxdb2
      - ./deploy/influxdb-users.sh:/docker-entrypoint-initdb.d/users.sh:ro
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://localhost:8086/ping"]
      interval: 10s
      start_period: 60s

  worker: # and the console
    <<: *site
    command: [serve]
    volumes:
      - ./roadwatch.toml:/site/roadwatch.toml:ro
      - ./secrets/tls:/site/secrets/tls:ro
      - ./roadwatch-data:/site/roadwatch-data
      - ./backups:/site/backups
    ports: ["8080:8080"]
    stop_grace_period: 30s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          import ssl, urllib.request;
          urllib.request.urlopen('https://localhost:8080/healthz',
          context=ssl.create_default_context(cafile='secrets/tls/ca.crt'))
      interval: 30s
      start_period: 60s

  trainer:
    <<: *site
    command: [retrain, --watch]
    volumes:
      - ./roadwatch.toml:/site/roadwatch.toml:ro
      - ./roadwatch-data:/site/roadwatch-data
    cpu_shares: 128 # the worker goes first
    healthcheck:
      test: [CMD, roadwatch, models, list]
      interval: 60s

  grafana:
    <<: *service
    image: grafana/grafana:12.1.1
    user: "472"
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:?}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      INFLUX_PASSWORD: ${INFLUX_GRAFANA_PASSWORD:?}
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"] # it has no TLS
    depends_on:
      influxdb: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 30s

  # Simulated data, kept apart from the services above. It listens on the host's loopback only.
  demo:
    <<: *roadwatch
    profiles: [demo]
    command: [demo, --http, "127.0.0.1:8081"]
    network_mode: host
    restart: "no"
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8081/healthz')"]
      interval: 30s
      start_period: 60s

volumes:
  influxdb:
  influxdb-settings:
  grafana:
