// What the loader must know of each instruction set. All are known on any host, so foreign code can be checked too.
#pragma once

#include <elf.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace smelt::backend::cpu {

/// A word of an image that must refer to another place in it. Positions count from the image's start.
struct Reference {
  std::uint32_t type;
  std::uint32_t word;
  std::int64_t site;
  std::int64_t target;
};

struct Machine {
  std::uint16_t id;  // in an ELF header
  std::string_view name;
  /// A jump to the address that follows it, since a library may lie further away than a call reaches.
  std::string_view veneer;
  /// Whether a relocation refers to a place that holds its symbol's address.
  bool (*is_indirect)(std::uint32_t type);
  /// The word that results, unless the relocation is unknown or its target is out of reach.
  std::optional<std::uint32_t> (*resolve)(const Reference& reference);
};

constexpr bool fits_in_bits(std::int64_t number, int bits) { return number >> (bits - 1) == number >> 63; }

constexpr bool is_indirect_on_x86(std::uint32_t type) {
  return type == R_X86_64_GOTPCREL || type == R_X86_64_GOTPCRELX || type == R_X86_64_REX_GOTPCRELX;
}

inline std::optional<std::uint32_t> resolve_on_x86(const Reference& reference) {
  const auto [type, word, site, target] = reference;
  const bool is_known = type == R_X86_64_PC32 || type == R_X86_64_PLT32 || is_indirect_on_x86(type);
  if (!is_known || !fits_in_bits(target - site, 32)) return std::nullopt;
  return static_cast<std::uint32_t>(target - site);
}

/// An address is made in two steps: that of its 4 KiB block, whatever the size of the system's pages, and the rest.
inline std::optional<std::uint32_t> resolve_on_arm(const Reference& reference) {
  constexpr std::int64_t block = 1 << 12;
  constexpr std::uint32_t counts_blocks = 1U << 31;  // tells ADRP from ADR
  const auto with = [](std::uint32_t word, int first_bit, int bits, std::int64_t field) {
    const std::uint32_t mask = ((1U << bits) - 1) << first_bit;
    return (word & ~mask) | (static_cast<std::uint32_t>(field) << first_bit & mask);
  };
  const auto with_address = [&](std::uint32_t word, std::int64_t field) -> std::optional<std::uint32_t> {
    if (!fits_in_bits(field, 21)) return std::nullopt;
    return with(with(word, 29, 2, field), 5, 19, field >> 2);
  };
  const auto with_rest = [&](std::int64_t unit) -> std::optional<std::uint32_t> {
    if (reference.target % unit != 0) return std::nullopt;
    return with(reference.word, 10, 12, (reference.target & (block - 1)) / unit);
  };
  const auto [type, word, site, target] = reference;
  switch (type) {
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
      if (!fits_in_bits(target - site, 28)) return std::nullopt;
      return with(word, 0, 26, (target - site) >> 2);
    case R_AARCH64_ADR_PREL_PG_HI21:
      // ADR is free of the Cortex-A53's erratum 843419, which an ADRP near the end of a block can meet.
      if (const auto near = with_address(word & ~counts_blocks, (target & -block) - site)) return near;
      return with_address(word, (target & -block) / block - site / block);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: return with_rest(1);
    case R_AARCH64_LDST16_ABS_LO12_NC: return with_rest(2);
    case R_AARCH64_LDST32_ABS_LO12_NC: return with_rest(4);
    case R_AARCH64_LDST64_ABS_LO12_NC: return with_rest(8);
    case R_AARCH64_LDST128_ABS_LO12_NC: return with_rest(16);
    case R_AARCH64_PREL32:
      if (!fits_in_bits(target - site, 32)) return std::nullopt;
      return static_cast<std::uint32_t>(target - site);
    default: return std::nullopt;
  }
}

// jmp *0(%rip)
inline constexpr Machine x86_machine{EM_X86_64, "x86-64", {"\xFF\x25\0\0\0\0", 6}, is_indirect_on_x86, resolve_on_x86};
// ldr x16, .+8; br x16
inline constexpr Machine arm_machine{
    EM_AARCH64, "AArch64", {"\x50\0\0\x58\0\x02\x1F\xD6", 8}, [](std::uint32_t) { return false; }, resolve_on_arm};

}  // namespace smelt::backend::cpu
