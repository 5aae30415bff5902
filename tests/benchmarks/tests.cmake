find_package(hwy 1.2 REQUIRED)
find_package(Threads REQUIRED)

add_executable(ceiling benchmarks/ceiling.cpp)
target_include_directories(ceiling PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(ceiling PRIVATE -O2)
target_link_libraries(ceiling PRIVATE hwy::hwy Threads::Threads)
set_target_properties(ceiling PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
