if(NOT TARGET keel_cuda)
  return()
endif()

keel_add_test(cuda_indexing plugins/cuda/indexing_test.cpp)
target_include_directories(test_cuda_indexing PRIVATE ${PROJECT_SOURCE_DIR}/plugins/cuda)

# See stand_in/stand_in.hpp.
find_package(CUDAToolkit REQUIRED)
find_library(KEEL_REAL_CUDNN NAMES libcudnn.so.9 REQUIRED
  HINTS ${KEEL_CUDNN_INCLUDE_DIR}/../lib ${CUDAToolkit_LIBRARY_DIR})
set(prelude ${CMAKE_CURRENT_LIST_DIR}/stand_in/prelude.cuh)
set(hopper ${CMAKE_CURRENT_LIST_DIR}/stand_in/kernels/hopper.cuh)
set(folder ${PROJECT_BINARY_DIR}/tests/stand_in)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${prelude} ${hopper})
file(MD5 ${prelude} prelude_hash)
file(MD5 ${hopper} hopper_hash)
file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/stand_in/*.cpp)
add_library(keel_stand_in MODULE ${sources})
target_link_libraries(keel_stand_in PRIVATE Keel::plugin_sdk keel_cuda_headers ${CMAKE_DL_LIBS})
target_link_options(keel_stand_in PRIVATE LINKER:-Bsymbolic)
target_compile_options(keel_stand_in PRIVATE -O1)
set_target_properties(keel_stand_in PROPERTIES CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${folder})
target_compile_definitions(keel_stand_in PRIVATE
  KEEL_REAL_NVRTC="$<TARGET_FILE:CUDA::nvrtc>" KEEL_REAL_CUBLAS="$<TARGET_FILE:CUDA::cublasLt>"
  KEEL_REAL_CUDNN="${KEEL_REAL_CUDNN}" KEEL_HOST_COMPILER="${CMAKE_CXX_COMPILER}"
  KEEL_PRELUDE="${prelude}" KEEL_PRELUDE_HASH="${prelude_hash}${hopper_hash}"
  KEEL_SUBSTITUTES="${CMAKE_CURRENT_LIST_DIR}/stand_in" KEEL_KERNEL_CACHE="${folder}/kernels")
file(MAKE_DIRECTORY ${folder})
foreach(name libcuda.so.1 libnvrtc.so.13 libcublasLt.so.13 libcudnn.so.9)
  file(CREATE_LINK libkeel_stand_in.so ${folder}/${name} SYMBOLIC)
endforeach()
