# What building Keel needs, besides a C++20 compiler. `./dev` creates it.
name: keel
channels: [conda-forge]
dependencies:
  - cmake >=3.28,<5
  - ninja
  - ccache
  - libonnx 1.22.*
  - libprotobuf
  - libboost-devel 1.91.*
  - yaml-cpp 0.8.*
  - libhwy 1.4.*
  - eigen 5.*
  - cli11 2.*
  - fmt
  - nlohmann_json 3.*
  - prometheus-cpp 1.*
  - dlpack 1.*
  - patchelf >=0.18
  # For the plugin `formats`, which is left out without them.
  - re2
  - libutf8proc 2.*
  - libjpeg-turbo 3.*
  - libpng 1.6.*
  - zlib
  - libtiff >=4.5,<5
  - libwebp-base 1.*
