# Twice, since a session has each provider once.
foreach(name first second)
  keel_add_plugin(${name} ${CMAKE_CURRENT_LIST_DIR}/compiler_plugin.cpp)
  target_compile_definitions(keel_${name} PRIVATE COMPILER_NAME="${name}")
  set_target_properties(keel_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/compilers)
endforeach()
