apiVersion: apps/v1
kind: Deployment
metadata:
  name: runmeter-worker
  labels:
    app.kubernetes.io/component: worker
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: runmeter
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/component: worker
    spec:
      # The worker exits within 8 s.
      terminationGracePeriodSeconds: 15
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: worker
      containers:
        - name: runmeter
          args: [worker, --metrics-address=0.0.0.0:9464]
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          # No outage fails this one, so none causes a restart.
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 512Mi}
      volumes:
        - name: secrets
          secret: {secretName: runmeter-worker, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: runmeter-worker
spec:
  maxUnavailable: 1
  # In a database outage no worker is ready, which must not hold up the drain of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: runmeter
      app.kubernetes.io/component: worker
