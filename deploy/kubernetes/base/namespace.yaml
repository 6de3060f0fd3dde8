apiVersion: v1
kind: Namespace
metadata:
  name: runmeter
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
