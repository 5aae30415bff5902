# What examples/onednn needs. `./dev test-models` creates it.
name: keel-onednn
channels: [conda-forge]
dependencies:
  - onednn 3.13.* threadpool_*
