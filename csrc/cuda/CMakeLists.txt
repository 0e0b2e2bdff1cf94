# The optional module dtk._cuda. When it is not built, a file in its place tells `dtk info` why.
macro(dtk_without_cuda reason)
  if(DTK_CUDA AND NOT DTK_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "DTK_CUDA is ${DTK_CUDA}, but ${reason}")
  endif()
  message(STATUS "No CUDA back end: ${reason}")
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/cuda_skipped.txt "${reason}")
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cuda_skipped.txt DESTINATION dtk)
  return()
endmacro()

# Sets `name` to the list that a Python expression gives.
function(dtk_ask_python name expression)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import site, sys; print(*${expression}, sep=';')"
    OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${name} ${answer} PARENT_SCOPE)
endfunction()

string(TOUPPER "${DTK_CUDA}" DTK_CUDA)
if(NOT DTK_CUDA)
  dtk_without_cuda("DTK_CUDA was ${DTK_CUDA}")
endif()

# NVIDIA's wheels are among the packages of an isolated build, or in the environment that runs pip.
dtk_ask_python(package_folders "sys.path")
list(APPEND package_folders ${Python_SITEARCH})

if(NOT DTK_CUDA STREQUAL "WHEELS")
  find_package(CUDAToolkit 12 QUIET)
endif()
if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
  set(nvcc ${CUDAToolkit_NVCC_EXECUTABLE})
  set(cuda_version ${CUDAToolkit_VERSION})
  set(cuda_includes ${CUDAToolkit_INCLUDE_DIRS})
  set(cuda_libraries ${CUDAToolkit_LIBRARY_DIR})
  set(cuda_runtime CUDA::cudart_static)
else()
  # Only CUDA 13's wheels hold an nvcc. FindCUDAToolkit refuses them, as they have no libcudart.so.
  find_program(wheel_nvcc nvcc PATHS ${package_folders} PATH_SUFFIXES nvidia/cu13/bin
    NO_DEFAULT_PATH NO_CACHE)
  if(NOT wheel_nvcc)
    dtk_without_cuda("nvcc 12 or later was not found")
  endif()
  get_filename_component(wheel_root ${wheel_nvcc}/../.. ABSOLUTE)
  set(nvcc ${wheel_nvcc})
  set(cuda_version 13)
  set(cuda_includes ${wheel_root}/include)
  set(cuda_libraries ${wheel_root}/lib)
  set(cuda_runtime ${cuda_libraries}/libcudart_static.a Threads::Threads ${CMAKE_DL_LIBS} rt)
  # CMake links a program to identify nvcc, which looks in lib64 where the wheels have lib.
  set(ENV{LIBRARY_PATH} "${cuda_libraries}:$ENV{LIBRARY_PATH}")
endif()

# cuFFT is beside nvcc, or in a wheel, which has only the versioned name of the library.
string(REGEX MATCH "^[0-9]+" cuda_major ${cuda_version})
math(EXPR cufft_major "${cuda_major} - 1")
set(cufft_wheel nvidia/cu${cuda_major})
if(cuda_major EQUAL 12)
  set(cufft_wheel nvidia/cufft)
endif()
find_library(DTK_CUFFT NAMES libcufft.so libcufft.so.${cufft_major} NAMES_PER_DIR
  HINTS ${cuda_libraries} ${package_folders} PATH_SUFFIXES ${cufft_wheel}/lib)
find_path(DTK_CUFFT_INCLUDE cufft.h
  HINTS ${cuda_includes} ${package_folders} PATH_SUFFIXES ${cufft_wheel}/include)
if(NOT DTK_CUFFT OR NOT DTK_CUFFT_INCLUDE)
  dtk_without_cuda("cuFFT was not found for ${nvcc}")
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${nvcc})
endif()
# nvcc refuses a host compiler that is newer than it knows, and that must not stop a CPU build.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/probe.cu "__global__ void probe() {}\n")
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} -ccbin ${CMAKE_CXX_COMPILER} -c probe.cu
  WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} RESULT_VARIABLE failed
  OUTPUT_VARIABLE complaints ERROR_VARIABLE complaints)
if(failed)
  string(REGEX MATCH "(error|fatal|sh:)[^\n\\]*" complaint "${complaints}\nerror: ${failed}")
  dtk_without_cuda("${CMAKE_CUDA_COMPILER} does not work with ${CMAKE_CXX_COMPILER} (${complaint})")
endif()

# Machine code runs on later minor versions too, and the driver compiles the PTX for newer cards.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  if(cuda_version VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
  endif()
endif()
set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
enable_language(CUDA)

add_library(dtk_kernels OBJECT kernels.cu projection.cu walk_backward.cu walk_forward.cu)
target_include_directories(dtk_kernels PRIVATE ${PROJECT_SOURCE_DIR}/csrc)
set_target_properties(dtk_kernels PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
# The first flag lets kernels call hash.hpp. Spills and local memory are warnings, so CI fails on them.
target_compile_options(dtk_kernels PRIVATE --expt-relaxed-constexpr
  -Xptxas=--warn-on-spills,--warn-on-local-memory-usage
  $<$<BOOL:${DTK_WERROR}>:--Werror=all-warnings> $<$<BOOL:${DTK_WERROR}>:-Xptxas=--warning-as-error>)

pybind11_add_module(_cuda NO_EXTRAS
  ${PROJECT_SOURCE_DIR}/bindings/cuda_module.cpp engine.cpp $<TARGET_OBJECTS:dtk_kernels>)
target_include_directories(_cuda SYSTEM PRIVATE ${cuda_includes} ${DTK_CUFFT_INCLUDE})
target_link_libraries(_cuda PRIVATE dtk_plan dtk_loops ${cuda_runtime} ${DTK_CUFFT})

# At run time a wheel's cuFFT comes first, since torch needs its own and a process has room for one.
# It is beside dtk, or in the base Python. pip deletes the copy that it fetched for the build.
dtk_ask_python(base_folders "site.getsitepackages([sys.base_prefix])")
set(cufft_folders $ORIGIN/.. ${base_folders})
list(TRANSFORM cufft_folders APPEND /${cufft_wheel}/lib)
if(NOT DTK_CUDA STREQUAL "WHEELS")
  get_filename_component(found_in ${DTK_CUFFT} DIRECTORY)
  list(APPEND cufft_folders ${found_in})
endif()
set_target_properties(_cuda PROPERTIES INSTALL_RPATH "${cufft_folders}")
install(TARGETS _cuda DESTINATION dtk)
