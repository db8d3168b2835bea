// An input is a letter for its kind, and then a part of a cache. The target adds the checksum that an entry needs.
//
//   F  an entry's whole file         C  the key of some code, a zero and the code
//   T  a tuning result               M  an export's manifest
#pragma once

#include <set>
#include <smelt/cache.hpp>
#include <smelt/runtime/targets.hpp>
#include <smelt/runtime/tune/tuning_store.hpp>

#include "fuzz/memory_folder.hpp"

namespace fuzz::cache {

inline const std::string known_key = "key";

inline std::string entry_of(std::string_view key, std::string_view value) {
  const std::string body = std::string(key).append(value);
  return fmt::format("smelt-cache 1 {} {} {:016x}\n", key.size(), value.size(), smelt::core::hash_bytes(body)) + body;
}

/// Puts a file where the entry for `known_key` belongs, lists the cache, and looks for that key.
inline std::optional<std::string> found_in(std::string_view file) {
  static MemoryFolder folder;
  const CacheScope scope(folder);
  folder.write(fmt::format("{}/{:016x}", smelt::runtime::kernel_shelf, smelt::core::hash_bytes(known_key)), file);
  const std::vector<smelt::CacheEntry> listed = smelt::list_cache();
  expect(listed.size() == 1, "each file is listed");
  if (listed[0].kind == smelt::CacheEntry::Kind::damaged) smelt::core::fail("it is damaged");
  return smelt::runtime::DiskCache::shelf(smelt::runtime::kernel_shelf).find(known_key);
}

inline void read_code(std::string_view code) {
  const std::string_view key = smelt::core::take_until(code, {"\0", 1});
  const std::optional<std::string> found = found_in(entry_of(key, code));
  expect(key == known_key ? found == code : !found, "an entry is found under its own key alone");
}

inline void read_tuning(std::string_view text) {
  smelt::Tuning tuning;
  if (!smelt::runtime::decode_tuning(text, tuning)) smelt::core::fail("it is no result");
  expect(tuning.winner < tuning.candidates.size(), "the winner is a candidate");
  to_string(tuning);
}

/// A kernel is also scheduled for the manifest's numbers. That is slow, so it is done once for each set of them.
inline void read_manifest(std::string_view text) {
  static MemoryFolder folder;
  const CacheScope scope(folder);
  folder.write("smelt-export", text);
  folder.write(fmt::format("{}/other", smelt::runtime::kernel_shelf), "");
  const smelt::target::Target target = smelt::runtime::likeliest_target(smelt::Device::cpu());
  static std::set<std::tuple<std::string, int, std::int64_t>> scheduled;
  if (!scheduled.emplace(target.architecture, target.processors, target.shared_bytes).second) return;
  const auto x = smelt::empty<float>({24, 24}, {smelt::Device::cpu()});
  smelt::explain(smelt::matmul(x, x));
}

inline void read(std::string_view input) {
  if (input.starts_with('F')) found_in(input.substr(1));
  if (input.starts_with('C')) read_code(input.substr(1));
  if (input.starts_with('T')) read_tuning(input.substr(1));
  if (input.starts_with('M')) read_manifest(input.substr(1));
}

inline Strings seeds() {
  return {"F" + entry_of(known_key, "value"), "C" + known_key + '\0' + "code",
          std::string("C; x86_64-linux x86-64-v3 O2\ndefine void @smelt_row(ptr %0) {}") + '\0' + "code",
          std::string("Tsmelt-tuning 1\nmode quick\nspent 5000\nlapses 9000000000\nwinner 1\n") +
              "candidate dropped 90 tiles 6x16\ncandidate timed 70 planar\n",
          "Msmelt-export 1\nsm_80 108 166912 NVIDIA A100\nx86-64-v2 4 0 \naarch64 16 0 Neoverse\n"};
}

inline Strings dictionary() {
  return words(
      "mode full quick spent winner candidate untried timed dropped rejected failed \ndefine @ ( x86-64-v2 "
      "x86-64-v3 "
      "x86-64-v4 aarch64 sm_75 sm_90 -1 65536 2147483647 9223372036854775807 18446744073709551615");
}

inline constexpr Target target{read, seeds, dictionary};

}  // namespace fuzz::cache
