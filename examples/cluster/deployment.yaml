# yaml-language-server: $schema=../../configs/deployment.schema.json
# What the image serves unless it is given a deployment of your own.
server:
  host: 0.0.0.0 # of the container; publish the port only to those who may use the model
  port: 8080
models:
  - name: ${MODEL_NAME:-model}
    path: ${MODEL_PATH:-/mnt/models/model.onnx}
