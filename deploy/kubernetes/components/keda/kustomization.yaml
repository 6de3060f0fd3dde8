apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - scaled-object.yaml

patches:
  # Otherwise each apply would undo the scaling.
  - target: {kind: Deployment, name: runmeter-worker}
    patch: |
      - {op: remove, path: /spec/replicas}
