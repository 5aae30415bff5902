# A provider as an outsider would write it. It is no part of Keel's build, and needs only an installed Keel:
#   cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH="/path/to/keel;/path/to/onednn"
cmake_minimum_required(VERSION 3.25)
project(KeelOneDnn LANGUAGES CXX)

find_package(Keel REQUIRED)
find_package(dnnl 3.13 CONFIG REQUIRED)

keel_add_plugin(onednn layers.cpp plan.cpp provider.cpp)
target_link_libraries(keel_onednn PRIVATE DNNL::dnnl)
