# NOT RUN: Keel's tests have no Kubernetes, so this has never been applied.
# Push the Dockerfile's image where the cluster can pull it, and set `image` and `storageUri`.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: keel
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - {name: onnx, version: "1"}
  protocolVersions: [v2]
  containers:
    - name: kserve-container
      image: keel:latest
      env:
        - {name: MODEL_NAME, value: "{{.Name}}"}
      ports:
        - {containerPort: 8080, protocol: TCP}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
      resources: # Keel takes its number of threads from the limit
        requests: {cpu: "2", memory: 2Gi}
        limits: {cpu: "2", memory: 2Gi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        runAsNonRoot: true
        capabilities: {drop: [ALL]}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: digits
spec:
  predictor:
    model:
      runtime: keel
      modelFormat: {name: onnx}
      protocolVersion: v2
      storageUri: pvc://models/digits # a folder that holds model.onnx
