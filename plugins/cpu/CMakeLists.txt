find_package(hwy 1.2 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
keel_add_plugin(cpu ${sources})
target_include_directories(keel_cpu PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(keel_cpu PRIVATE KEEL_VERSION="${PROJECT_VERSION}")
target_link_libraries(keel_cpu PRIVATE hwy::hwy)

# Only the FFT uses Eigen. Its complex products run much faster without C's special cases for infinity.
set_source_files_properties(signal/fourier.cpp PROPERTIES
  COMPILE_OPTIONS "-isystem$<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>;$<$<CXX_COMPILER_ID:GNU>:-fcx-limited-range>")

# Requantisation is long chains of dependent instructions. Unless GCC interleaves them, they fill the processor's scheduler.
set_source_files_properties(quantization/integer_gemm.cpp quantization/winograd_band.cpp PROPERTIES
  COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
