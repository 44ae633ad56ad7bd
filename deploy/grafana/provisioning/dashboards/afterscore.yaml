apiVersion: 1
providers:
  - name: afterscore
    folder: Afterscore
    type: file
    options:
      path: /etc/grafana/dashboards
