# yaml-language-server: $schema=deployment.schema.json
# One model across two simulated devices and the CPU. To see where its nodes go, and what is copied:
#   keel inspect configs/sim.yaml
#   keel run configs/sim.yaml -i image=configs/digits/seven.npy --stats stats.json
providers: # in priority order
  - name: sim
    options: {device: 0, ops: Conv Relu MaxPool}
    memory_limit: 64MiB
  - name: sim
    options: {device: 1, ops: Flatten Gemm}
  - cpu
models:
  - name: digits
    path: digits/digits.onnx
