# The host for Windows, without its ONNX and YAML readers, and the template. test_wine.py builds and runs it.
cmake_minimum_required(VERSION 3.25)
project(KeelOnWindows LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_COMPILE_WARNING_AS_ERROR ON)
add_compile_options(-Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers)
# Each DLL then has a C++ runtime of its own, as one from another vendor's compiler would.
add_link_options(-static)

get_filename_component(root ${PROJECT_SOURCE_DIR}/../.. ABSOLUTE)
set(KEEL_PLUGIN_DIR ${PROJECT_BINARY_DIR}/keel)
add_subdirectory(${root}/plugin_sdk sdk)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/kernel/*.cpp)
list(FILTER sources EXCLUDE REGEX "/kernel/(model/.*|deployment/.*|api/deployment.cpp)$")
add_library(keel SHARED ${sources} ${root}/kernel/model/declaration.cpp ${root}/kernel/model/files.cpp reader.cpp)
target_include_directories(keel PUBLIC ${root}/kernel/include ${root}/plugin_sdk/include PRIVATE ${root}/kernel)
target_compile_definitions(keel PRIVATE KEEL_BUILDING KEEL_VERSION="windows" BOOST_DLL_USE_STD_FS)
# Boost.DLL and JSON are only headers, so the copies for Linux serve, after MinGW's own.
target_compile_options(keel PRIVATE -idirafter ${KEEL_LIBRARY_HEADERS} -Wa,-mbig-obj)
target_link_libraries(keel PRIVATE Keel::plugin_sdk)

# Reading these is most of the work at -O0.
set(common <algorithm> <functional> <map> <memory> <optional> <span> <stdexcept> <string> <vector>)
target_precompile_headers(keel_plugin_sdk PRIVATE ${common})
target_precompile_headers(keel PRIVATE ${common} <deque> <filesystem> <mutex> <set> <unordered_map>)

keel_add_plugin(cpu cpu.cpp)

# The template as it is: its find_package finds the targets above.
file(TOUCH ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/KeelConfig.cmake)
add_subdirectory(${root}/plugin_sdk/template template)

# The template's provider again, with a vendor's DLL that it cannot load without.
add_library(vendor SHARED ${root}/tests/plugin_sdk/absent.c)
set(KEEL_PLUGIN_DIR ${PROJECT_BINARY_DIR}/needy)
keel_add_plugin(needy ${root}/plugin_sdk/template/provider.c)
target_link_libraries(keel_needy PRIVATE vendor)
target_link_options(keel_needy PRIVATE LINKER:--undefined=keel_absent)
set_target_properties(vendor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${KEEL_PLUGIN_DIR})

add_executable(client client.cpp)
target_link_libraries(client PRIVATE keel)
