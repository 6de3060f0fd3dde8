apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: runmeter-worker
  # So that it is applied with the Deployment that it scales, after init.
  labels:
    app.kubernetes.io/component: worker
spec:
  scaleTargetRef:
    name: runmeter-worker
  minReplicaCount: 2
  # The topic's partitions. Any more workers would stand by.
  maxReplicaCount: 6
  triggers:
    # By the workers' own figure: KEDA then needs no Kafka account, and a database outage,
    # in which that figure stands still, starts no workers that could only wait.
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: sum(max by (topic, partition) (runmeter_lag_records{namespace="runmeter"}))
        # Records for each worker.
        threshold: "1000"
