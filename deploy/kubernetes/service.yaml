apiVersion: v1
kind: Service
metadata:
  name: afterscore
  labels: {app.kubernetes.io/name: afterscore}
spec:
  selector: {app.kubernetes.io/name: afterscore}
  ports:
    - {name: http, port: 19464, targetPort: http}
