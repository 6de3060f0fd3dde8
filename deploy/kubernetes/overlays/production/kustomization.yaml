# Set the image, the brokers and the retention. docs/operations.md has the rest.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: runmeter
resources:
  - ../../base

# components:
#   - ../../components/monitoring  # needs the Prometheus Operator
#   - ../../components/keda        # needs KEDA, and the metrics in Prometheus

images:
  - name: runmeter
    newName: runmeter # with your registry before it
    newTag: 0.2.0

configMapGenerator:
  - name: runmeter
    behavior: merge
    literals:
      - RUNMETER_URL=kafka://kafka-1.example:9093,kafka-2.example:9093,kafka-3.example:9093
      - RUNMETER_KAFKA_SECURITY_PROTOCOL=SASL_SSL
      - RUNMETER_KAFKA_SASL_MECHANISM=SCRAM-SHA-512
      # Leave it out if the brokers' certificates come from a public authority.
      - RUNMETER_KAFKA_CA_FILE=/etc/runmeter/kafka-ca.pem
      - RUNMETER_DASHBOARD_HOSTS=runmeter-dashboard.runmeter.svc
      # For links in alerts. Their channels go in the worker's Secret.
      # - RUNMETER_DASHBOARD_URL=https://runmeter.example
      # If the topic of stops has another name. Agents need the same.
      # - RUNMETER_STOPS_TOPIC=runmeter.events.stops

patches:
  - target: {kind: Job}
    patch: |
      - op: replace
        path: /spec/template/spec/containers/0/args
        value:
          - init
          - --retention=90d # to shorten it later, add --yes for one apply
          - --partitions=6
          - --grant=runmeter_writer=writer
          - --grant=runmeter_reader=reader
