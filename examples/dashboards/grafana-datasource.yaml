# Not tested against Grafana. It needs the plugin grafana-mqtt-datasource.
# Copy this file to provisioning/datasources/, then import grafana-dashboard.json.
apiVersion: 1
datasources:
  - name: latentloop
    uid: latentloop
    type: grafana-mqtt-datasource
    jsonData:
      uri: tcp://127.0.0.1:1883
