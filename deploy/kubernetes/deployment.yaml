apiVersion: apps/v1
kind: Deployment
metadata:
  name: afterscore
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: afterscore}
  template:
    metadata:
      labels: {app.kubernetes.io/name: afterscore}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: afterscore
          image: afterscore
          envFrom:
            - secretRef: {name: afterscore}
          ports:
            - {name: http, containerPort: 19464}
          startupProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 768Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/afterscore, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: afterscore}
        - name: tmp
          emptyDir: {}
