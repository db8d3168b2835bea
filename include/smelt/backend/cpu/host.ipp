#pragma once

#include <sched.h>

#include <algorithm>
#include <cstdlib>

#include "smelt/backend/cpu/host.hpp"
#include "smelt/backend/cpu/quota.hpp"
#include "smelt/core/files.hpp"
#include "smelt/core/join.hpp"
#include "smelt/core/text.hpp"
#include "smelt/core/vector.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace smelt::backend::cpu {

#ifdef __x86_64__

struct CpuId {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;

  explicit CpuId(unsigned leaf, unsigned subleaf = 0) { __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx); }
};

/// The level of the x86-64 psABI. The builtins also check that the operating system saves the wider registers.
inline int host_level() {
  const auto has = [](unsigned word, unsigned bits) { return (word & bits) == bits; };
  const unsigned basic = CpuId(1).ecx;
  __builtin_cpu_init();
  if (!has(basic, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT)) return 1;
  if (!__builtin_cpu_supports("avx2") || !has(basic, bit_FMA | bit_F16C | bit_MOVBE) ||
      !has(CpuId(7).ebx, bit_BMI | bit_BMI2) || !has(CpuId(0x80000001).ecx, bit_LZCNT)) {
    return 2;
  }
  const bool has_avx512 =
      __builtin_cpu_supports("avx512f") && has(CpuId(7).ebx, bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL);
  return has_avx512 ? 4 : 3;
}

/// Those whose code the processor runs, the best last, each with all the extensions that it has there.
inline core::Vector<std::string> host_architectures() {
  const auto named = [](unsigned bit, const char* name) { return std::string(bit != 0 ? name : ""); };
  const unsigned later = CpuId(7).eax >= 1 ? CpuId(7, 1).eax : 0;
  core::Vector<std::string> names{
      "x86-64-v2", "x86-64-v3" + named(later & bit_AVXVNNI, "+avxvnni"),
      "x86-64-v4" + named(CpuId(7).ecx & bit_AVX512VNNI, "+avx512vnni") + named(later & bit_AVX512BF16, "+avx512bf16")};
  names.resize(host_level() - 1);
  return names;
}

inline std::string host_model() {
  std::string brand;
  for (const unsigned leaf : {0x80000002U, 0x80000003U, 0x80000004U}) {
    const CpuId part(leaf);
    brand.append(reinterpret_cast<const char*>(&part), sizeof part);
  }
  // Virtual machines give many generations one brand, so the signature goes with it.
  return core::format("{} ({:x})", brand.c_str(), CpuId(1).eax);
}

#elif defined(__AARCH64EL__)

// Linux's ABI requires NEON, with its fused multiply-add and its conversions of halves.
inline core::Vector<std::string> host_architectures() {
  return {core::format("aarch64{}{}", (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? "+dotprod" : "",
                       (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0 ? "+bf16" : "")};
}

/// The first core's maker, part and revision. Asking the core that runs would give several answers where cores differ.
inline std::string host_model() {
  const auto identity = core::read_file("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
  return identity ? core::format("Arm ({:x})", std::strtoull(identity->c_str(), nullptr, 16)) : "Arm";
}

#else

inline core::Vector<std::string> host_architectures() { return {}; }
inline std::string host_model() { return "unknown"; }

#endif

/// Whether two names have one level, and the first has all the extensions of the second.
inline bool covers(std::string_view own, std::string_view wanted) {
  const std::string all = core::format("{}+", own);
  bool has_all = core::take_until(own, "+") == core::take_until(wanted, "+");
  while (!wanted.empty()) has_all &= all.find(core::format("+{}+", core::take_until(wanted, "+"))) != std::string::npos;
  return has_all;
}

SMELT_INLINE bool host_runs(std::string_view name) {
  return std::ranges::any_of(host_architectures(), [&](const std::string& own) { return covers(own, name); });
}

inline std::string chosen_architecture() {
  const core::Vector<std::string> found = host_architectures();
  if (found.empty()) return "";
  std::string wanted = core::environment("SMELT_CPU").value_or(found.back());
  if (!host_runs(wanted)) {
    core::fail("SMELT_CPU is '{}', but this processor is only {}", wanted, fmt::join(found, " or "));
  }
  return wanted;
}

inline int thread_count() {
  constexpr int most_threads = 1024;
  if (const auto text = core::environment("SMELT_THREADS")) {
    const int count = core::parse_count(*text).value_or(0);
    if (count < 1 || count > most_threads) {
      core::fail("SMELT_THREADS is '{}', but must be from 1 to {}", *text, most_threads);
    }
    return count;
  }
  cpu_set_t allowed;
  const int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return static_cast<int>(std::min<std::int64_t>(count, Quota().processors()));
}

SMELT_INLINE Description describe_host() { return {host_model(), thread_count(), chosen_architecture()}; }

}  // namespace smelt::backend::cpu
