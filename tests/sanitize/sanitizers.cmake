# Instruments all that is built, for SMELT_SANITIZE.
if(SMELT_SANITIZE STREQUAL address)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow)
elseif(SMELT_SANITIZE STREQUAL thread)
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "SMELT_SANITIZE is '${SMELT_SANITIZE}', but must be address, thread or empty")
endif()
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "SMELT_SANITIZE needs Clang, but the compiler is ${CMAKE_CXX_COMPILER_ID}")
endif()
add_compile_options(${sanitizers} -gline-tables-only -fno-omit-frame-pointer)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(${sanitizers})

# For each test. Smelt throws where memory runs out, and starts threads in the child of a fork. ThreadSanitizer cannot
# see how LLVM and the simulator synchronise. The test of shared libraries defines one name in several.
set(sanitizer_options
  ASAN_OPTIONS=allocator_may_return_null=1:detect_odr_violation=1
  UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
  TSAN_OPTIONS=allocator_may_return_null=1:die_after_fork=0:ignore_noninstrumented_modules=1)
