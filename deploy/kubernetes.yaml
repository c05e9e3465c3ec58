# llmfold as a native sidecar (Kubernetes 1.29 or later): it starts before the application and stops after it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: app
spec:
  serviceName: app
  replicas: 1
  selector:
    matchLabels:
      app: app
  template:
    metadata:
      labels:
        app: app
    spec:
      # The application's own shutdown, then LLMFOLD_SHUTDOWN_SECONDS, then the last writes.
      terminationGracePeriodSeconds: 75
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      initContainers:
        - name: llmfold
          image: llmfold:0.1.0 # build it from the Dockerfile, and push it to your registry
          restartPolicy: Always
          env:
            - name: LLMFOLD_HOST # only this pod reaches the proxy
              value: 127.0.0.1
            - name: LLMFOLD_PORT # a Service named llmfold would otherwise set this variable
              value: "8484"
            - name: LLMFOLD_UPSTREAM # empty: OpenAI, or Anthropic for the Messages API
              value: ""
            - name: LLMFOLD_SHUTDOWN_SECONDS
              value: "30"
            # Nothing is deleted unless you set a limit.
            # - name: LLMFOLD_RETENTION_BYTES
            #   value: 8GB
            # To let Prometheus scrape it, open a second port that has only health and metrics.
            # - name: LLMFOLD_METRICS_PORT
            #   value: "9484"
            # - name: LLMFOLD_METRICS_HOST
            #   value: 0.0.0.0
          # The probes pass on a failing disk, where /_llmfold/health answers 503.
          # There is no readiness probe, since a sidecar's readiness counts towards the pod's.
          startupProbe:
            exec:
              command: [python, -P, -m, proxy.probe]
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec:
              command: [python, -P, -m, proxy.probe]
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              cpu: "1"
              memory: 1Gi # room for the records that are held while a disk fails
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: recordings
              mountPath: /data
      containers:
        - name: app
          image: your-application
          env:
            - name: OPENAI_BASE_URL
              value: http://127.0.0.1:8484/v1
            - name: ANTHROPIC_BASE_URL
              value: http://127.0.0.1:8484
  # Not an emptyDir: that is deleted with its pod, and filling it gets the pod evicted.
  volumeClaimTemplates:
    - metadata:
        name: recordings
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
