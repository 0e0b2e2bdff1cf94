# The optional module dtk._cuda. It is built when nvcc and cuFFT are found, or else says why not.
macro(dtk_without_cuda reason)
  if(DTK_CUDA STREQUAL "AUTO")
    message(STATUS "No CUDA back end: ${reason}")
    return()
  endif()
  message(FATAL_ERROR "DTK_CUDA is ${DTK_CUDA}, but ${reason}")
endmacro()

find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  dtk_without_cuda("nvcc 12 or later was not found")
endif()

# cuFFT is in the toolkit, or in NVIDIA's wheel, which has only the versioned name of the library.
math(EXPR cufft_major "${CUDAToolkit_VERSION_MAJOR} - 1")
set(wheel cu${CUDAToolkit_VERSION_MAJOR})
if(CUDAToolkit_VERSION_MAJOR EQUAL 12)
  set(wheel cufft)
endif()
find_library(DTK_CUFFT NAMES libcufft.so libcufft.so.${cufft_major}
  HINTS ${CUDAToolkit_LIBRARY_DIR} ${Python_SITEARCH}/nvidia/${wheel}/lib)
find_path(DTK_CUFFT_INCLUDE cufft.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} ${Python_SITEARCH}/nvidia/${wheel}/include)
if(NOT DTK_CUFFT OR NOT DTK_CUFFT_INCLUDE)
  dtk_without_cuda("cuFFT was not found")
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
# nvcc refuses a host compiler that is newer than it knows, and that must not stop a CPU build.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/probe.cu "__global__ void probe() {}\n")
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${CMAKE_CXX_COMPILER} -c probe.cu
  WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
if(failed)
  dtk_without_cuda("nvcc does not work with ${CMAKE_CXX_COMPILER}")
endif()

# Machine code runs on later minor versions too, and the driver compiles the PTX for newer cards.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
  endif()
endif()
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
enable_language(CUDA)

add_library(dtk_kernels OBJECT kernels.cu projection.cu)
target_include_directories(dtk_kernels PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
set_target_properties(dtk_kernels PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
# The first flag lets kernels call hash.hpp. Spills and local memory are warnings, so CI fails on them.
target_compile_options(dtk_kernels PRIVATE --expt-relaxed-constexpr
  -Xptxas=--warn-on-spills,--warn-on-local-memory-usage
  $<$<BOOL:${DTK_WERROR}>:--Werror=all-warnings> $<$<BOOL:${DTK_WERROR}>:-Xptxas=--warning-as-error>)

pybind11_add_module(_cuda NO_EXTRAS
  ${PROJECT_SOURCE_DIR}/bindings/cuda_module.cpp engine.cpp $<TARGET_OBJECTS:dtk_kernels>)
target_include_directories(_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${DTK_CUFFT_INCLUDE})
target_link_libraries(_cuda PRIVATE dtk_plan dtk_loops CUDA::cudart_static ${DTK_CUFFT})
get_filename_component(cufft_folder ${DTK_CUFFT} DIRECTORY)
set_target_properties(_cuda PROPERTIES INSTALL_RPATH "$ORIGIN/../nvidia/${wheel}/lib;${cufft_folder}")
install(TARGETS _cuda DESTINATION dtk)
