# A project to copy. It needs only an installed Keel:
#   cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=/path/to/keel && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(Sample LANGUAGES C CXX)
set(CMAKE_C_STANDARD 11)

find_package(Keel REQUIRED)

# keel_add_plugin(NAME ...) makes libkeel_NAME.so or .dll, which a deployment calls NAME.
set(KEEL_PLUGIN_DIR ${PROJECT_BINARY_DIR}/plugins)
keel_add_plugin(sample provider.c)
keel_add_plugin(sample_ops scale.cpp)
