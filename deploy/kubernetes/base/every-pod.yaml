# What all pods share: the restricted security profile, the settings, and a Secret as a folder.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: runmeter
          image: runmeter
          envFrom:
            - configMapRef:
                name: runmeter
          volumeMounts:
            - name: secrets
              mountPath: /etc/runmeter
              readOnly: true
            - name: tmp
              mountPath: /tmp
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        # The dashboard writes a large report out before it sends it.
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
