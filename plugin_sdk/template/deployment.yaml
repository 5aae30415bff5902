# keel run deployment.yaml -i x.npy
plugin_paths: [build/plugins]
providers: [sample, sample_ops] # in priority order; what they refuse goes to cpu
models:
  - name: sample
    path: model.onnx
