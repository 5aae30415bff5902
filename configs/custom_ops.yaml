# yaml-language-server: $schema=deployment.schema.json
# A model with both operators of the custom_ops plugin. ConvAddRelu is made of native ops, so it runs on
# the simulated device; without `sim` here, it runs on the CPU.
#   keel run configs/custom_ops.yaml -i image=configs/digits/seven.npy
providers: # in priority order
  - sim
  - cpu
  - custom_ops
models:
  - name: sharpen
    path: custom_ops/sharpen.onnx
