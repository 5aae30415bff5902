# yaml-language-server: $schema=deployment.schema.json
# Several models behind one server. See docs/serving.md.
#   keel serve configs/serve.yaml
#   curl --data @configs/digits/seven.json http://127.0.0.1:8000/v2/models/digits/infer
server:
  host: 127.0.0.1
  port: ${PORT:-8000}
  max_body_size: 1MiB
  request_timeout: 10s
models:
  - &digits
    name: digits
    path: digits/digits.onnx
    batching: {max_size: 16, max_delay: 2ms}
    warmup:
      - image: [1, 1, 8, 8]
      - image: [16, 1, 8, 8]
  - <<: *digits
    name: digits-on-device
    providers:
      - {name: sim, memory_limit: 64MiB}
  - name: sharpen
    path: custom_ops/sharpen.onnx
    providers: [cpu, custom_ops]
    threads: 1
