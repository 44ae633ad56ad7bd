apiVersion: 1
datasources:
  - name: Prometheus
    uid: afterscore-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
  - name: Afterscore store
    uid: afterscore-store
    type: grafana-postgresql-datasource
    access: proxy
    url: postgres:5432
    user: afterscore_grafana
    jsonData:
      database: afterscore
      sslmode: disable
      postgresVersion: 1500
    secureJsonData:
      password: $GRAFANA_DB_PASSWORD
