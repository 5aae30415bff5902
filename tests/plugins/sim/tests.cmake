# Everything that needs the simulated accelerator.
if(NOT TARGET keel_sim)
  return()
endif()

keel_add_plugin(probe kernel/session/probe_plugin.cpp)
set_target_properties(keel_probe PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

keel_add_test(devices
  kernel/providers/allocators_test.cpp kernel/providers/transfers_test.cpp
  kernel/session/binding_test.cpp kernel/session/native_ops_test.cpp
  plugins/custom_ops/custom_ops_test.cpp plugins/sim/sim_test.cpp)
add_dependencies(test_devices keel_sim keel_custom_ops keel_probe)
target_include_directories(test_devices PRIVATE ${PROJECT_SOURCE_DIR}/kernel)
target_link_libraries(test_devices PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(test_devices PRIVATE
  KEEL_PROBE_PLUGIN="$<TARGET_FILE:keel_probe>" KEEL_CUSTOM_OPS_PLUGIN="$<TARGET_FILE:keel_custom_ops>")

# They replace the allocator for every library in the process.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  keel_add_test(warm_runs kernel/session/warm_runs_test.cpp)
  add_dependencies(test_warm_runs keel_sim keel_custom_ops)
  keel_add_test(heap reliability/heap_test.cpp)
  add_dependencies(test_heap keel_sim)
endif()
