# yaml-language-server: $schema=deployment.schema.json
# A model on an NVIDIA GPU. See docs/cuda.md.
#   keel run configs/cuda.yaml -i image=configs/digits/seven.npy
providers: # in priority order
  - name: cuda
    options:
      device: 0
      precision: model # tf32 or fp16 trade accuracy for speed
    memory_limit: 8GiB
  - cpu
models:
  - name: digits
    path: digits/digits.onnx
