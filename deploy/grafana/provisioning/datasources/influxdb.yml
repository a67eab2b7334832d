apiVersion: 1
datasources:
  - name: roadwatch
    uid: roadwatch
    type: influxdb
    access: proxy
    url: http://influxdb:8086
    isDefault: true
    user: grafana
    jsonData:
      dbName: roadwatch
      httpMode: GET
    secureJsonData:
      password: $INFLUX_PASSWORD
