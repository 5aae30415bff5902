# What the tests, linters, benchmarks and packages need. `./dev` creates it for those commands only.
name: keel-test
channels: [conda-forge]
dependencies:
  - python 3.11.*
  - onnx 1.22.* # later releases drop the node tests
  - pytorch-cpu 2.*
  - torchvision
  - transformers 5.*
  - timm 1.*
  - scikit-learn 1.*
  - ml_dtypes
  - pillow
  - pytest
  - nanobind 2.*
  - scikit-build-core 1.*
  - pkg-config
  - psutil
  - pyyaml
  - wrk 4.*
  # A new release of a linter brings new findings, so these move on purpose.
  - ruff 0.16.*
  - mypy 2.3.*
  - clang-tools 22.*
  - clang-format 22.*
  - clang-22 # holds stddef.h and the other compiler headers, which clang-tools lacks
  - pip
  - pip:
      - onnxruntime # the peers to beat, so always the newest
      - openvino # import it only through tests.benchmarks.engines, which keeps its telemetry out
      - onnxscript # conda-forge's builds of these two are too old for PyTorch's dynamo exporter
      - onnx-ir
      - skl2onnx
      - tritonclient[http]==2.*
      - jsonschema==4.*
      - prometheus-client==0.*
      # The server to beat, with uvicorn's fast event loop and parser.
      - fastapi
      - uvicorn
      - uvloop
      - httptools
