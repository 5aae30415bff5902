# yaml-language-server: $schema=deployment.schema.json
# The smallest deployment: one model on the CPU. `./dev demo` runs it as
#   keel run configs/quickstart.yaml -i image=configs/digits/seven.npy
providers: # in priority order
  - cpu
models:
  - name: digits
    path: digits/digits.onnx # relative to this file
