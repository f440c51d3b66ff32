# Compiles SOURCES into the namespace kiln::cpu::ISA with FLAGS, and adds them to kiln_cpu.
function(kiln_cpu_kernels isa)
  cmake_parse_arguments(arg "" "" "SOURCES;FLAGS" ${ARGN})
  set(target kiln_cpu_${isa})
  add_library(${target} OBJECT ${arg_SOURCES})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${target} PRIVATE KILN_ISA=${isa})
  # Register tiles need optimising in every kind of build. GCC 12 warns about its own AVX-512 headers.
  target_compile_options(${target} PRIVATE ${arg_FLAGS} -O2 -ffp-contract=off -fno-math-errno
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
  # ASan still checks their buffers. Any more instrumentation drives the tiles out of registers, and takes minutes.
  if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
    target_compile_options(${target} PRIVATE -fno-sanitize=undefined,thread -fno-sanitize-address-use-after-scope
                           --param=asan-stack=0 --param=asan-instrumentation-with-call-threshold=0)
  endif()
  target_sources(kiln_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

set(base blend.cpp copy.cpp depthwise.cpp elementwise.cpp finish.cpp int8.cpp lines.cpp multiply.cpp table.cpp
         winograd.cpp)
set_source_files_properties(bfloat16.cpp halves.cpp int8.cpp paired.cpp tiles.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
kiln_cpu_kernels(portable SOURCES ${base} bfloat16.cpp halves.cpp tiles.cpp FLAGS -DKILN_PORTABLE)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  kiln_cpu_kernels(avx2 SOURCES ${base} paired.cpp FLAGS ${avx2})
  kiln_cpu_kernels(avx2_vnni SOURCES int8.cpp FLAGS ${avx2} -mavxvnni)
  kiln_cpu_kernels(avx512 SOURCES ${base} paired.cpp FLAGS ${avx512})
  kiln_cpu_kernels(avx512_vnni SOURCES int8.cpp FLAGS ${avx512} -mavx512vnni)
  kiln_cpu_kernels(avx512_bf16 SOURCES bfloat16.cpp tiles.cpp FLAGS ${avx512} -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  kiln_cpu_kernels(neon SOURCES ${base})
  kiln_cpu_kernels(neon_fp16 SOURCES halves.cpp FLAGS -march=armv8.2-a+fp16)
  kiln_cpu_kernels(neon_dot SOURCES int8.cpp FLAGS -march=armv8.2-a+dotprod)
  kiln_cpu_kernels(neon_i8mm SOURCES bfloat16.cpp int8.cpp FLAGS -march=armv8.2-a+dotprod+i8mm+bf16)
endif()
