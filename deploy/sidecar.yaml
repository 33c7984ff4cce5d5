# A job with driftloop as a native sidecar, which takes Kubernetes 1.29 or later. The sidecar is
# ready before the job's container starts, and is stopped when that ends.
apiVersion: batch/v1
kind: Job
metadata:
  name: drift-study
spec:
  backoffLimit: 0  # or a study that fails is run, and paid for, seven times
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false  # a Service named driftloop would set DRIFTLOOP_* variables
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: driftloop
          image: driftloop  # yours, from the Dockerfile
          restartPolicy: Always
          env:
            - { name: DRIFTLOOP_MODELS, value: "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0" }
            - { name: DRIFTLOOP_MAX_PROGRAMS, value: "4" }
          # The kubelet's own gRPC probe calls the pod's address, and this listens on loopback.
          startupProbe:
            exec: &health { command: [driftloop, health] }
            timeoutSeconds: 10
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            exec: *health
            timeoutSeconds: 10
            periodSeconds: 30
            failureThreshold: 4
          resources:
            # The server's 2 GiB, and 1 GiB for each of 4 programs.
            limits: { cpu: "2", memory: 6Gi }
          securityContext: &confined
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /models, readOnly: true }
            - { name: cache, mountPath: /cache }
            - { name: tmp, mountPath: /tmp }
      containers:
        - name: study  # your platform goes here
          image: driftloop
          args: [run, --server, "127.0.0.1:50051", --json]
          securityContext: *confined
          volumeMounts:
            - { name: results, mountPath: /tmp }
      volumes:
        - name: models
          persistentVolumeClaim: { claimName: driftloop-models, readOnly: true }
        - { name: cache, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - { name: results, emptyDir: {} }  # a claim here would keep the run file
