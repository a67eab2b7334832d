apiVersion: 1
providers:
  - name: roadwatch
    folder: roadwatch
    type: file
    options:
      path: /etc/grafana/dashboards
