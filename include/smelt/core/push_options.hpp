// Has GCC optimise the library for size, and without its costlier passes, until pop_options.hpp. That shortens a
// user's build. The library's own code only describes and compiles work; the kernels do it. -O0 and -Og build no
// faster, since without inlining each small function of the standard library is compiled on its own.
//
// The setting sticks to every function that is declared under it, so all other headers must come in first. A test
// checks that none is missing here.

#if __cplusplus <= 201703L
#error "Smelt needs C++20: compile with -std=c++20"
#endif

#include "smelt/core/fmt.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <numbers>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#ifndef SMELT_COMPILED
#include "smelt/core/join.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <exception>
#include <mutex>
#include <numeric>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif
#endif

#if defined(__OPTIMIZE__) && !defined(__clang__) && !defined(__CUDACC__)
#pragma GCC push_options
#pragma GCC optimize(                                                                                                  \
    "Os", "no-schedule-insns2", "no-tree-pta", "no-tree-vrp", "no-thread-jumps", "no-tree-dominator-opts", "no-gcse",  \
    "no-tree-pre", "no-code-hoisting", "no-rerun-cse-after-loop", "no-cse-follow-jumps", "no-expensive-optimizations", \
    "no-tree-loop-optimize", "no-crossjumping", "no-tree-tail-merge", "no-peephole2", "no-dse", "no-tree-dse",         \
    "no-if-conversion", "no-if-conversion2", "no-ipa-modref", "no-ipa-sra", "no-ipa-cp", "no-ipa-icf-functions",       \
    "no-ipa-vrp", "no-ipa-bit-cp", "no-partial-inlining", "no-tree-reassoc", "no-tree-slsr", "no-tree-sink",           \
    "no-tree-bit-ccp", "no-store-merging", "no-optimize-strlen", "no-tree-slp-vectorize", "no-forward-propagate",      \
    "no-cprop-registers", "no-lra-remat", "no-caller-saves", "no-ipa-ra", "no-shrink-wrap", "no-move-loop-invariants", \
    "no-tree-copy-prop", "no-compare-elim")
#endif
