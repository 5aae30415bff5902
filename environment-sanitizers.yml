# Clang with its sanitizers and libFuzzer, for `./dev sanitize` and `./dev fuzz`.
name: keel-sanitizers
channels: [conda-forge]
dependencies:
  - clangxx 22.*
  - compiler-rt 22.*
  - llvm-tools 22.*
