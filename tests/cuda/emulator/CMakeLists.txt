# dtk._cuda from the product's own sources, on the stand-ins in this folder. It needs GCC and ASan.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

add_library(emulator OBJECT cufft.cpp memory.cpp runtime.cpp)
target_include_directories(emulator PUBLIC .)
target_compile_options(emulator PRIVATE -O2 -fno-sanitize=all -fcx-limited-range)

add_library(emulated_module OBJECT ${PROJECT_SOURCE_DIR}/bindings/cuda_module.cpp)
target_link_libraries(emulated_module PRIVATE emulator dtk_plan pybind11::module)
target_compile_options(emulated_module PRIVATE -O0)

function(add_kernels name source)
  add_library(${name} OBJECT ${source})
  set_source_files_properties(${source} PROPERTIES LANGUAGE CXX)
  target_link_libraries(${name} PRIVATE emulator dtk_plan)
  # A call before each access, for memory.cpp to watch.
  target_compile_options(${name} PRIVATE -O2 -fno-sanitize=undefined -Wno-unknown-pragmas
    --param=asan-instrumentation-with-call-threshold=0 --param=asan-stack=0)
endfunction()

function(add_engine name)
  add_library(${name} OBJECT ${PROJECT_SOURCE_DIR}/csrc/cuda/engine.cpp)
  target_include_directories(${name} BEFORE PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE emulator dtk_plan)
  target_compile_options(${name} PRIVATE -O0)
endfunction()

function(add_module name kernels engine)
  add_library(${name} MODULE)
  target_link_libraries(${name} PRIVATE emulator emulated_module projection ${kernels} ${engine} dtk_plan dtk_loops ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE LINKER:--wrap=dlopen)
  foreach(size 1 2 4 8 16 N)
    target_link_options(${name} PRIVATE LINKER:--wrap=__asan_load${size},--wrap=__asan_store${size})
  endforeach()
  set_target_properties(${name} PROPERTIES PREFIX "")
endfunction()

add_kernels(kernels ${PROJECT_SOURCE_DIR}/csrc/cuda/kernels.cu)
add_kernels(projection ${PROJECT_SOURCE_DIR}/csrc/cuda/projection.cu)
add_engine(engine)
add_module(correct kernels engine)

# For benchmarks/gpu_host.py, in a build with no sanitizer.
set(sources engine.cpp kernels.cu projection.cu)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/csrc/cuda/)
add_library(idle MODULE EXCLUDE_FROM_ALL idle.cpp ${PROJECT_SOURCE_DIR}/bindings/cuda_module.cpp ${sources})
target_include_directories(idle PRIVATE .)
target_compile_options(idle PRIVATE -Wno-unknown-pragmas)
target_link_libraries(idle PRIVATE dtk_plan dtk_loops pybind11::module ${CMAKE_DL_LIBS})
target_link_options(idle PRIVATE LINKER:--wrap=dlopen)
set_target_properties(idle PROPERTIES PREFIX "")

# A module with one planted bug. test_runtime.py shows that each is caught.
function(plant name file right wrong)
  set(source ${PROJECT_SOURCE_DIR}/csrc/cuda/${file})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}/${file})  # so that no other file lingers in it
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REPLACE "${right}" "${wrong}" changed "${text}")
  if(changed STREQUAL text)
    message(FATAL_ERROR "${file} no longer has the text that ${name} changes")
  endif()
  file(CONFIGURE OUTPUT ${folder}/cuda/${file} CONTENT "${changed}" @ONLY)
  if(file STREQUAL "kernels.cu")
    add_kernels(${name}_part ${folder}/cuda/${file})
    add_module(${name} ${name}_part engine)
  else()
    add_engine(${name}_part ${folder})
    add_module(${name} kernels ${name}_part)
  endif()
endfunction()

plant(missing_bound kernels.cu "if (place(k) < c.stride) out" "out")
plant(short_grid kernels.cu "length + kEach * kThreads - 1" "length")
plant(host_pointer runner.hpp "program_.as<DeviceTerm<T>>(terms_at)" "terms")
plant(wrong_stride fft_plans.hpp "&in, 1, in, &out" "&in, 1, inverse ? in : length, &out")
plant(missing_wait runner.hpp "lane.computed.hold_up(copies_)" "")
