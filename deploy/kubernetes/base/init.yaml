apiVersion: batch/v1
kind: Job
metadata:
  name: runmeter-init
  labels:
    app.kubernetes.io/component: init
spec:
  backoffLimit: 4
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        app.kubernetes.io/component: init
    spec:
      restartPolicy: Never
      containers:
        - name: runmeter
          # An overlay adds --retention, which has no default.
          args: [init]
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 384Mi}
      volumes:
        - name: secrets
          secret: {secretName: runmeter-init, defaultMode: 0440}
