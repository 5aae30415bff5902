find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX 1.22 CONFIG REQUIRED)
find_package(Boost 1.84 CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(nlohmann_json 3 CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(keel SHARED ${sources})
add_library(Keel::keel ALIAS keel)
target_include_directories(keel
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
         $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/plugin_sdk/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(keel PRIVATE KEEL_BUILDING KEEL_VERSION="${PROJECT_VERSION}" BOOST_DLL_USE_STD_FS)
# ONNX::onnx, not only onnx_proto: otherwise the process aborts when Python's onnx is loaded too.
target_link_libraries(keel PRIVATE
  Keel::plugin_sdk ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf Boost::headers yaml-cpp::yaml-cpp
  nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

# For model/schema_table.cpp: the schemas that the installed ONNX declares, by name and then version.
find_path(KEEL_ONNX_DEFS operator_sets.h PATH_SUFFIXES onnx/defs
  HINTS ${ONNX_INCLUDE_DIRS} ${ONNX_DIR}/../../../include NO_CACHE REQUIRED)
file(GLOB operator_sets ${KEEL_ONNX_DEFS}/operator_sets*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${operator_sets})
set(schemas)
foreach(header IN LISTS operator_sets)
  file(READ ${header} text)
  string(REPLACE "_PREVIEW_OPERATOR_SET_SCHEMA_CLASS_NAME(" "_CLASS_NAME(OnnxPreview, " text "${text}")
  string(REGEX MATCHALL "GetOpSchema<[A-Z_]+\\([^)]*\\)" found "${text}")
  list(APPEND schemas ${found})
endforeach()
list(TRANSFORM schemas REPLACE ".*\\((.*), (.*), (.*)\\)" "KEEL_SCHEMA(\\3, \\2, \\1)")
list(SORT schemas COMPARE NATURAL)
list(JOIN schemas "\n" schemas)
file(CONFIGURE OUTPUT generated/onnx_schemas.inc CONTENT "${schemas}\n")
set_source_files_properties(model/schema_table.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # The pool's threads run the library's code, so it is never unloaded.
  target_link_options(keel PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--as-needed LINKER:-z,nodelete)
endif()

# Reports are made once, and JSON takes several times longer to optimise than to compile.
if(NOT MSVC)
  set_source_files_properties(api/reports.cpp PROPERTIES COMPILE_OPTIONS -O0)
endif()

# ThreadSanitizer changes the layout of protobuf's classes, which must match the prebuilt library's.
file(GLOB model_sources CONFIGURE_DEPENDS model/*.cpp)
if(NOT MSVC)
  set_source_files_properties(${model_sources} PROPERTIES COMPILE_OPTIONS -U__SANITIZE_THREAD__)
endif()
