// What an earlier release stored must open. released/make_files.cpp says how the files were made.
#include <filesystem>
#include <map>
#include <set>
#include <smelt/cache.hpp>
#include <smelt/io/checkpoint.hpp>

#include "runtime/released/work.hpp"
#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/folders.hpp"
#include "support/own_cache.hpp"
#include "support/scratch.hpp"
#include "support/tune_mode_scope.hpp"

namespace {

namespace sm = smelt;
namespace fs = std::filesystem;

using Files = std::map<std::string, std::string>;

std::string released_path(const std::string& name) { return in_repository("tests/runtime/released/" + name); }

Values values_in(const sm::TensorDict& tensors, const std::string& name) {
  if (tensors.dtype(name) == sm::DType::i64) return tensors.get<std::int64_t>(name);
  if (tensors.dtype(name) == sm::DType::bf16) return tensors.get<sm::BFloat16>(name);
  return tensors.get<float>(name);
}

/// Saves the run, and holds all of its state against the released checkpoint of that step.
void check_state(const released::Training& run, const std::string& step, Tolerance tolerance) {
  const ScratchFile file;
  sm::save_checkpoint(file.path(), run.model, {run.adam, run.sgd}, {{"step", step}});
  const sm::TensorDict actual = sm::load_safetensors(file.path());
  const sm::TensorDict expected = sm::load_safetensors(released_path("step_" + step + ".safetensors"));
  CHECK(actual.metadata() == expected.metadata());
  REQUIRE(actual.names() == expected.names());
  for (const std::string& name : expected.names()) {
    INFO(name << " after step " << step);
    CHECK(actual.dtype(name) == expected.dtype(name));
    CHECK(near(values_in(actual, name), values_in(expected, name), tolerance));
  }
}

/// The contents of each file under `folder`, by relative path.
Files files_in(const fs::path& folder) {
  Files files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file()) continue;
    std::ifstream file(entry.path(), std::ios::binary);
    files[entry.path().lexically_relative(folder)] = {std::istreambuf_iterator<char>(file), {}};
  }
  return files;
}

/// A checkout may belong to another user or be writable by a group, and Smelt trusts no such cache.
void write_privately(const fs::path& folder, const Files& files) {
  for (const auto& [name, contents] : files) {
    const fs::path path = folder / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << contents;
    for (const fs::path& part : {folder, path.parent_path(), path}) fs::permissions(part, fs::perms::owner_all);
  }
}

std::string fnv1a_of(const std::string& bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

/// Checks that the cache in use lists all that was stored, and that its tuning results' keys can be read.
void check_listing() {
  using Kind = sm::AutotuneKey::Kind;
  std::set<std::string> architectures;
  std::map<Kind, sm::AutotuneKey> keys;
  for (const sm::CacheEntry& entry : sm::list_cache()) {
    INFO(entry.name);
    REQUIRE(entry.kind != sm::CacheEntry::Kind::damaged);
    if (entry.kind == sm::CacheEntry::Kind::code) {
      architectures.insert(entry.architecture);
    } else {
      const auto key = sm::AutotuneKey::parse(entry.name);
      CHECK(to_string(key) == entry.name);
      keys[key.kind] = key;
    }
  }
  CHECK(architectures == std::set<std::string>{"aarch64", "sm_80", "x86-64-v2", "x86-64-v3"});
  REQUIRE(keys.size() == 2);
  CHECK(keys.at(Kind::matmul).depth == 64);
  CHECK(keys.at(Kind::convolution).stride == std::vector<std::int64_t>{2, 2});
}

/// Files the released result of that kind under the key that `work` has here, and gives it back with what `explain`
/// reads of it. A key names a machine and a version of the candidates, so the released one would never be looked up.
std::pair<std::string, sm::Tuning> refile(const fs::path& root, const std::string& kind, const auto& work) {
  const std::string key = to_string(sm::autotune_keys(work).at(0));
  std::string value;
  for (const auto& [name, entry] : files_in(released_path("cache/tuning"))) {
    if (entry.find("\n" + kind + ";") != std::string::npos) value = entry.substr(entry.find("smelt-tuning 1\n"));
  }
  const std::string heading = fmt::format("smelt-cache 1 {} {} {}\n", key.size(), value.size(), fnv1a_of(key + value));
  write_privately(root, {{"tuning/" + fnv1a_of(key), heading + key + value}});
  return {value, sm::explain(work).kernels.at(0).tuning.value()};
}

/// Chooses a mode for the length of a test.
}  // namespace

TEST_CASE("a released checkpoint restores all of a run, which goes on as it would have") {
  const released::Training run;
  const auto metadata = sm::load_checkpoint(released_path("step_2.safetensors"), run.model, {run.adam, run.sgd});
  CHECK(metadata == std::map<std::string, std::string>{{"step", "2"}});
  check_state(run, "2", {});
  run.step();
  // A bf16 gradient or parameter may round the other way.
  check_state(run, "3", {.absolute = 1e-5, .relative = 1.0 / 128});
}

TEST_CASE_METHOD(OwnCache, "a released cache opens, and its tuning results are kept and exported") {
  write_privately(root, files_in(released_path("cache")));
  check_listing();
  CHECK(same(released::doubled(), {{3}, {0, 2, 4}}));
  sm::export_cache(exported);
  const Files results = files_in(released_path("cache/tuning"));
  CHECK(files_in(root / "tuning") == results);
  CHECK(files_in(exported + "/tuning") == results);
}

TEST_CASE_METHOD(OwnCache, "a released tuning result is read whole") {
  const TuneModeScope scope(sm::TuneMode::full);
  for (const auto& [stored, tuning] :
       {refile(root, "matmul", released::product()), refile(root, "convolution", released::convolution())}) {
    const auto nanoseconds = [](double seconds) { return std::llround(1e9 * seconds); };
    std::string read = fmt::format("smelt-tuning 1\nmode {}\nspent {}\nwinner {}\n", tuning.mode,
                                   nanoseconds(tuning.seconds), tuning.winner);
    for (const sm::TuningCandidate& candidate : tuning.candidates) {
      read +=
          fmt::format("candidate {} {} {}\n", candidate.outcome, nanoseconds(candidate.seconds), candidate.schedule);
    }
    CHECK(read == stored);
  }
  // Its winner need not be among today's candidates.
  const auto tuned = sm::stats().kernels_tuned;
  CHECK(same(released::product(), sm::full<float>({64, 64}, 64)));
  CHECK(sm::stats().kernels_tuned == tuned);
}

TEST_CASE_METHOD(OwnCache, "a released export opens, and code that has changed since is only a miss") {
  const Files files = files_in(released_path("export"));
  write_privately(exported, files);
  sm::set_cache_folder(exported);
  check_listing();

  // The process schedules for a machine of the manifest.
  const std::string architecture = sm::autotune_keys(released::product()).at(0).architecture;
  CHECK_THAT(files.at("smelt-export"), mentions("\n" + architecture + " "));

  const auto compiled = sm::stats().kernels_compiled;
  try {
    const Values doubled = released::doubled();
    CHECK(same(doubled, {{3}, {0, 2, 4}}));
  } catch (const sm::Error& error) {
    CHECK_THAT(error.what(), mentions("has no code for") && mentions("export it again"));
  }
  CHECK(sm::stats().kernels_compiled == compiled);
  CHECK(files_in(exported) == files);
}
