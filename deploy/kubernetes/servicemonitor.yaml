apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: afterscore
  # kube-prometheus-stack ignores a monitor or a rule that lacks the name of its release.
  labels: {release: kube-prometheus-stack}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: afterscore}
  endpoints:
    - {port: http, interval: 30s}
