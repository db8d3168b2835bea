// Has GCC optimise the library for size until pop_options.hpp, which takes over a third off a user's build. The
// library's own code only describes and compiles work; the kernels do it.
//
// The setting sticks to every function that is declared under it, so all other headers must come in first. A test
// checks that none is missing here.

#include <fmt/core.h>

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
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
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
#include <mutex>
#include <numeric>
#include <unordered_map>

#ifdef __x86_64__
#include <cpuid.h>
#endif
#endif

#if defined(__OPTIMIZE__) && !defined(__clang__) && !defined(__CUDACC__)
#pragma GCC push_options
#pragma GCC optimize("Os")
#endif
