# Never built: it gives clang-tidy the flags for these files.
add_library(windows_sources OBJECT EXCLUDE_FROM_ALL
  ${CMAKE_CURRENT_LIST_DIR}/client.cpp ${CMAKE_CURRENT_LIST_DIR}/cpu.cpp ${CMAKE_CURRENT_LIST_DIR}/reader.cpp
  ${PROJECT_SOURCE_DIR}/plugin_sdk/template/provider.c ${PROJECT_SOURCE_DIR}/plugin_sdk/template/scale.cpp)
target_include_directories(windows_sources PRIVATE ${PROJECT_SOURCE_DIR}/kernel)
target_link_libraries(windows_sources PRIVATE Keel::keel)
