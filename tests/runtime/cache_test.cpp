// The caches on disk and in memory, and exports.
#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <latch>
#include <set>
#include <smelt/cache.hpp>
#include <smelt/core/parallel.hpp>
#include <smelt/runtime/cache/disk_cache.hpp>
#include <smelt/runtime/targets.hpp>
#include <thread>

#include "support/catch.hpp"
#include "support/devices.hpp"
#include "support/own_cache.hpp"
#include "support/sandbox.hpp"

namespace sm = smelt;
namespace fs = std::filesystem;

namespace {

using Floats = sm::Tensor<float>;
using sm::runtime::DiskCache;

const DiskCache kernels = DiskCache::shelf("kernels");
const DiskCache tuning = DiskCache::shelf("tuning");
constexpr std::int64_t block = 4096;

/// It is made without a kernel.
Floats filled(const sm::Shape& shape, float value, sm::Device device = sm::Device::by_default()) {
  return sm::tensor<float>(shape, std::vector<float>(shape.numel(), value), {device});
}

Values all(const sm::Shape& shape, double value) { return {shape, std::vector<double>(shape.numel(), value)}; }

std::int64_t compiled() { return sm::stats().kernels_compiled; }

template <class Work>
pid_t start_child(const Work& work) {
  const pid_t child = fork();
  if (child != 0) return child;
  alarm(60);
  _exit(work() ? 0 : 1);
}

bool succeeds(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

/// The number of threads for which `work` was true. They start together.
template <class Work>
int on_sixteen_threads(const Work& work) {
  std::latch start(16);
  std::atomic<int> count = 0;
  std::vector<std::thread> threads(16);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      start.arrive_and_wait();
      count += work() ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  return count;
}

/// A folded and repacked weight, a contraction and a reduction. With 20 columns, each row gives 2 * 20 * 24 * x.
auto network(const sm::Constant<float>& ones) {
  return [=](const sm::Lazy<float>& x) { return sm::sum(sm::matmul(x, ones + ones), {1}); };
}

void warm(const std::string& architecture) {
  sm::warm_cache({architecture}, network(sm::constant(filled({20, 24}, 1))), filled({16, 20}, 0));
  sm::warm_cache({architecture}, filled({3}, 0) * 2);
}

std::string from(const std::string& exported) { return no_llvm + " SMELT_CACHE_DIR=" + exported + " "; }

}  // namespace

TEST_CASE("jobs run at the same time, and an exception reaches the caller") {
  std::latch all_begun(3);
  std::atomic<int> sum = 0;
  sm::core::run_in_parallel(3, 3, [&](std::size_t which) {
    all_begun.arrive_and_wait();
    sum += 1 << which;
  });
  CHECK(sum == 7);
  const auto fail_once = [](std::size_t which) { which == 5 ? sm::core::fail("job {}", which) : void(); };
  CHECK(refused([&] { sm::core::run_in_parallel(9, 3, fail_once); }, "job 5"));
}

TEST_CASE_METHOD(OwnCache, "sixteen threads that ask for one kernel compile it once, and later ones find it") {
  const sm::Device device = GENERATE(from_range(test_devices()));
  const Floats x = filled({5}, 3, device);
  const std::int64_t before = compiled();
  const auto is_right = [&] { return static_cast<bool>(same(x * x - x, all({5}, 6))); };
  CHECK(on_sixteen_threads(is_right) == 16);
  CHECK(on_sixteen_threads(is_right) == 16);
  CHECK(compiled() == before + 1);
}

TEST_CASE("a failure to compile reaches every thread that waits") {
  CHECK_THAT(Sandbox().run(no_llvm, "threads"), mentions("16 refused"));
}

TEST_CASE("a new thread loads a GPU's code from the disk") {
  const Sandbox sandbox;
  CHECK_THAT(sandbox.run("SMELT_DEVICE=cuda"), mentions("compiled 1,"));
  CHECK_THAT(sandbox.run("SMELT_DEVICE=cuda" + no_llvm, "threads"), mentions("0 refused, 16 right"));
}

TEST_CASE_METHOD(OwnCache, "a child of a fork compiles, though another thread was compiling") {
  std::atomic<bool> is_done = false;
  const Floats x = filled({7}, 2);
  std::thread other([&] {
    for (sm::Lazy<float> y = x; !is_done; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
      y = sm::abs(y) - x;
      sm::eval(y);
    }
  });
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    CHECK(succeeds(start_child([&] {
      sm::set_cache_folder("");
      return static_cast<bool>(same(x / x + x, all({7}, 3)));
    })));
  }
  is_done = true;
  other.join();
}

TEST_CASE("another LLVM in the process does no harm") {
  const std::string output = Sandbox().run(GENERATE("SMELT_DEVICE=cpu", "SMELT_DEVICE=cuda"), "other-llvm");
  if (output.find("only one LLVM") == std::string::npos) CHECK_THAT(output, mentions("compiled 1,"));
}

TEST_CASE_METHOD(OwnCache, "an entry in version 1 of the format opens, and any fault in it is a miss") {
  tuning.store("other", "");
  // The name and the checksum are the published FNV-1a hashes of "foo" and "foobar".
  const fs::path path = root / "tuning/dcb27518fed9d577";
  const std::string entry = "smelt-cache 1 3 3 85944171f73967e8\nfoobar";
  const auto found_in = [&](const std::string& contents) {
    std::ofstream(path) << contents;
    fs::permissions(path, fs::perms::owner_all);
    return tuning.find("foo");
  };
  for (std::size_t at = 0; at < entry.size(); ++at) {
    CHECK(!found_in(entry.substr(0, at)));
    CHECK(!found_in(std::string(entry).replace(at, 1, 1, static_cast<char>(entry[at] ^ 1))));
  }
  CHECK(!found_in(entry + "r"));
  CHECK(!found_in("smelt-cache 1 2 4 85944171f73967e8\nfoobar"));
  CHECK(found_in(entry) == "bar");

  for (const fs::path& each : {path, path.parent_path(), root}) {
    fs::permissions(each, fs::perms::group_write, fs::perm_options::add);
    CHECK(!tuning.find("foo"));
    fs::permissions(each, fs::perms::group_write, fs::perm_options::remove);
  }
  fs::remove(path);
  mkfifo(path.c_str(), S_IRWXU);
  CHECK(!tuning.find("foo"));
  tuning.store("foo", "again");
  CHECK(tuning.find("foo") == "again");
}

TEST_CASE_METHOD(OwnCache, "the cache is private, is not written if others can write it, and may be deleted") {
  for (int round = 0; round < 2; ++round) {
    fs::remove_all(root);
    kernels.store("key", "value");
    CHECK(fs::status(root).permissions() == fs::perms::owner_all);
    CHECK(fs::status(files("kernels").at(0)).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  }
  fs::permissions(root, fs::perms::others_write, fs::perm_options::add);
  kernels.store("second", "value");
  CHECK(files("kernels").size() == 1);
  CHECK(refused(sm::list_cache, "others can write to it"));
  CHECK(refused([] { warm(least_cpu); }, "did not keep the code"));
}

TEST_CASE("a damaged, foreign or unusable cache is a miss") {
  const Sandbox sandbox;
  CHECK_THAT(sandbox.run(""), mentions("compiled 1,"));
  const fs::path entry = fs::directory_iterator(sandbox.cache() + "/kernels")->path();
  fs::resize_file(entry, fs::file_size(entry) - 9);
  CHECK_THAT(sandbox.run(""), mentions("compiled 1,"));
  CHECK_THAT(sandbox.run(""), mentions("compiled 0,"));
  if (sm::runtime::target_of(sm::Device::cpu()).architecture != least_cpu) {
    CHECK_THAT(sandbox.run("SMELT_CPU=" + least_cpu), mentions("compiled 1,"));
  }
  CHECK_THAT(sandbox.run("SMELT_DEVICE=cuda"), mentions("compiled 1,"));
  CHECK_THAT(sandbox.run(on_simulator("PTXSIM_ARCH=sm_75")), mentions("compiled 1,"));
  CHECK_THAT(sandbox.run("SMELT_CACHE_DIR=/dev/null/cache"), mentions("compiled 1,"));
  CHECK_THAT(sandbox.run("SMELT_CACHE_DISK_BYTES=1GB"), mentions("error: SMELT_CACHE_DISK_BYTES is '1GB'"));
  CHECK_THAT(
      sandbox.run("SMELT_CACHE_DISK_BYTES=3M SMELT_CACHE_CODE_BYTES=2K SMELT_CACHE_PLAN_BYTES=1G SMELT_CACHE_PLANS=7",
                  "limits"),
      mentions("3145728 2048 1073741824 7"));
}

TEST_CASE_METHOD(OwnCache, "eight processes fill one cache") {
  const Floats x = filled({9}, 4);
  const auto is_right = [&] { return static_cast<bool>(same(sm::sqrt(x) + x, all({9}, 6))); };
  std::vector<pid_t> children(8);
  for (pid_t& child : children) child = start_child(is_right);
  for (const pid_t child : children) CHECK(succeeds(child));
  const std::int64_t before = compiled();
  CHECK(is_right());
  CHECK(compiled() == before);
  CHECK(files("drafts").empty());
}

TEST_CASE("a GPU's cache is filled by eight processes, and is a miss when it is cut short or cannot be written") {
  const Sandbox sandbox;
  const std::string gpu = "SMELT_DEVICE=cuda ";
  std::vector<pid_t> children(8);
  for (pid_t& child : children) child = start_child([&] { return mentions("compiled ").match(sandbox.run(gpu)); });
  for (const pid_t child : children) CHECK(succeeds(child));
  CHECK_THAT(sandbox.run(gpu), mentions("compiled 0,"));
  const fs::path entry = fs::directory_iterator(sandbox.cache() + "/kernels")->path();
  fs::resize_file(entry, fs::file_size(entry) - 9);
  CHECK_THAT(sandbox.run(gpu), mentions("compiled 1,"));
  CHECK_THAT(sandbox.run(gpu + "SMELT_CACHE_DIR=/dev/null/cache"), mentions("compiled 1,"));
}

TEST_CASE_METHOD(OwnCache, "a writer that is killed at any moment leaves whole entries, and its drafts are cleared") {
  const std::string value(1 << 16, 'v');
  sm::set_cache_limits({.disk_bytes = 100 * block});
  kernels.store("first", value);
  for (int round = 0; round < 20 || (files("drafts").empty() && round < 2000); ++round) {
    const pid_t child = start_child([&] {
      for (int key = 0;; ++key) kernels.store(std::to_string(key % 9), value);
      return true;
    });
    std::this_thread::sleep_for(std::chrono::microseconds(500 + 137 * round % 3000));
    kill(child, SIGKILL);
    CHECK(!succeeds(child));
    for (const sm::CacheEntry& entry : sm::list_cache()) CHECK(entry.kind == sm::CacheEntry::Kind::code);
  }
  REQUIRE(!files("drafts").empty());
  let_an_hour_pass();
  kernels.store("last", value);
  CHECK(kernels.find("last") == value);
  CHECK(files("drafts").empty());
}

TEST_CASE_METHOD(OwnCache, "a full disk costs the entry and nothing else") {
  const rlim_t room = GENERATE(0, 200);
  warm(least_cpu);
  const std::size_t entries = files("kernels").size();
  CHECK(succeeds(start_child([&] {
    const rlimit limit{room, room};
    setrlimit(RLIMIT_FSIZE, &limit);
    const Floats x = filled({11}, 4);
    return same(x / sm::sqrt(x), all({11}, 2)) && refused([&] { sm::export_cache(exported); }, "cannot write");
  })));
  CHECK(files("kernels").size() == entries);
  CHECK(files("drafts").empty());
  CHECK(fs::is_empty(exported));
}

TEST_CASE_METHOD(OwnCache, "the disk's limit evicts the code that was used least recently, and no tuning result") {
  sm::set_cache_limits({.disk_bytes = 10 * block});
  tuning.store("winner", "tile");
  kernels.store("favourite", "code");
  std::ofstream(root / "kernels/notes.txt") << "not Smelt's";
  for (int key = 0; key < 30; ++key) {
    let_an_hour_pass();
    CHECK(kernels.find("favourite"));
    kernels.store(std::to_string(key), "code");
    CHECK(sm::list_cache().size() <= 10);
  }
  CHECK((tuning.find("winner") && kernels.find("29") && kernels.find("24") && !kernels.find("20")));

  kernels.store("huge", std::string(10 * block, 'v'));
  CHECK((!kernels.find("huge") && kernels.find("29")));

  // As a cache from before there was a tally.
  fs::remove_all(root / "drafts");
  sm::set_cache_limits({.disk_bytes = 2 * block});
  tuning.store("second", "tile");
  CHECK((sm::list_cache().size() == 2 && tuning.find("winner")));

  sm::clear_cache();
  CHECK(sm::list_cache().empty());
  CHECK(fs::exists(root / "kernels/notes.txt"));
  CHECK(refused([] { sm::set_cache_limits({.plans = -1}); }, "the limit -1 is negative"));
}

TEST_CASE_METHOD(OwnCache, "beyond its limit, code that no plan holds is unloaded") {
  const sm::Device device = GENERATE(from_range(test_devices()));
  const Floats x = filled({5}, 3, device);
  const auto plan = sm::compile([](const sm::Lazy<float>& y) { return y + y; }, x);
  const auto loads_in_two_rounds = [&] {
    const std::int64_t before = sm::stats().kernels_loaded;
    for (int round = 0; round < 2; ++round) {
      CHECK((same(-x, all({5}, -3)) && same(x * x, all({5}, 9)) && same(x * x - x, all({5}, 6))));
      CHECK(same(x + x, all({5}, 6)));
    }
    return sm::stats().kernels_loaded - before;
  };
  sm::set_cache_limits({.plans = 1});
  CHECK(loads_in_two_rounds() == 0);
  sm::set_cache_limits({.code_bytes = 0, .plans = 1});
  loads_in_two_rounds();
  CHECK(loads_in_two_rounds() == 2 * 3);
  CHECK(same(plan(x), all({5}, 6)));
}

TEST_CASE_METHOD(OwnCache, "plans are dropped for what they hold beyond a copy of their constants") {
  const Floats x = filled({128, 128}, 1);
  const auto plans_built_twice_for = [&](const sm::Shape& shape) {
    const auto first = sm::constant(filled(shape, 0));
    const auto second = sm::constant(filled(shape, 0));
    const std::int64_t before = sm::stats().plans_built;
    for (const auto& each : {first, second, first, second}) {
      // The exponentials are folded, and take 64 KiB.
      CHECK(same(x * sm::exp(each + sm::transpose(each, 0, 1)), all({128, 128}, 1)));
    }
    return sm::stats().plans_built - before;
  };
  CHECK(plans_built_twice_for({128, 1}) == 2);
  sm::set_cache_limits({.plan_bytes = 100 << 10});
  CHECK(plans_built_twice_for({128, 1}) == 4);
  CHECK(plans_built_twice_for({128, 128}) == 2);
}

TEST_CASE("plans for different sizes share what they compute from the same constants, and only that") {
  const sm::Device device = GENERATE(from_range(test_devices()));
  const auto ones = sm::constant(filled({20, 24}, 1, device));
  const auto setup_launches = [&](const sm::Constant<float>& weight, std::int64_t rows, double expected) {
    const Floats x = filled({rows, 20}, 1, device);
    const std::int64_t before = sm::stats().kernels_launched;
    const auto plan = sm::compile(network(weight), x);
    const std::int64_t launches = sm::stats().kernels_launched - before;
    CHECK(same(plan(x), all({rows}, expected)));
    return std::pair(launches, plan);
  };
  {
    const auto [first, plan] = setup_launches(ones, 16, 960);
    CHECK(first > 0);
    CHECK(setup_launches(ones, 16, 960).first == 0);
    // The second size may be scheduled for any size, and so repack in another way, but no later one is.
    const auto second = setup_launches(ones, 17, 960);
    CHECK(setup_launches(ones, 18, 960).first == 0);
    CHECK(setup_launches(sm::constant(filled({20, 24}, 3, device)), 16, 2880).first > 0);
  }
  CHECK(setup_launches(ones, 16, 960).first > 0);
}

TEST_CASE_METHOD(OwnCache, "an export that was warmed without the hardware runs on any machine of its architecture") {
  warm(least_cpu);
  warm("sm_80");
  std::set<std::string> listed;
  for (const sm::CacheEntry& entry : sm::list_cache()) listed.insert(entry.name + " " + entry.architecture);
  CHECK((listed.contains("smelt_row " + least_cpu) && listed.contains("smelt_contraction sm_80")));
  sm::export_cache(exported);
  fs::remove_all(root);
  const auto contents = [&] {
    std::set<std::pair<std::string, fs::file_time_type>> files;
    for (const auto& file : fs::recursive_directory_iterator(exported))
      files.emplace(file.path(), file.last_write_time());
    return files;
  };
  const auto before = contents();

  const Sandbox sandbox;
  for (const std::string& machine : std::vector<std::string>{"SMELT_THREADS=3 SMELT_TUNE=full", "SMELT_DEVICE=cuda",
                                                             on_simulator("PTXSIM_ARCH=sm_89")}) {
    CHECK_THAT(sandbox.run(from(exported) + machine, "network"), mentions("compiled 0, tuned 0."));
  }
  CHECK_THAT(sandbox.run("SMELT_CACHE_DIR=" + exported, "product"),
             mentions("has no code for matmul with the result [250, 240] on cpu"));
  CHECK_THAT(sandbox.run(from(exported) + on_simulator("PTXSIM_ARCH=sm_75")),
             mentions("has no code that runs on cuda:0, which is sm_75"));
  CHECK((contents() == before));

  // Root owns it if root runs the test.
  fs::permissions(scratch.folder(), fs::perms::group_exec | fs::perms::others_exec, fs::perm_options::add);
  CHECK_THAT(sandbox.run(from(exported), "stranger"), mentions("compiled 0,"));
  fs::permissions(exported, fs::perms::others_write, fs::perm_options::add);
  CHECK_THAT(sandbox.run(from(exported)), mentions("writable by no one else"));
}

TEST_CASE_METHOD(OwnCache, "tuning results travel with an export, to a machine with other threads") {
  const Sandbox sandbox;
  const std::string tuned = sandbox.run("SMELT_THREADS=1 SMELT_TUNE=quick", "product");
  REQUIRE_THAT(tuned, mentions("tuned 1."));
  sm::set_cache_folder(sandbox.cache());
  sm::export_cache(exported);
  // Nor does f32 need the extensions of the CPU that compiled it.
  const std::string plain = "SMELT_CPU=" + sm::runtime::target_of(sm::Device::cpu()).architecture;
  CHECK_THAT(sandbox.run(from(exported) + plain + " SMELT_THREADS=5 SMELT_TUNE=quick", "product"),
             mentions(tuned.substr(tuned.find("schedule "), tuned.find("compiled") - tuned.find("schedule ")) +
                      "compiled 0, tuned 0."));
}

TEST_CASE_METHOD(OwnCache, "version 1 of an export's manifest opens, and misuse is refused") {
  CHECK(refused([&] { sm::export_cache(exported); }, "has no code to export"));
  CHECK(refused([] { warm("z80"); }, "'z80' is not an architecture"));
  const Floats x = filled({13}, 2);
  sm::warm_cache({.architecture = least_cpu, .processors = 4}, x - x * x);
  CHECK(refused([&] { sm::export_cache(scratch.folder()); }, "must be a new or empty folder"));
  sm::export_cache(exported);
  sm::set_cache_folder(exported);
  CHECK(refused(sm::clear_cache, "is an export"));
  CHECK(refused([] { warm("sm_80"); }, "is an export"));

  const auto write_manifest = [&](const std::string& text) { std::ofstream(exported + "/smelt-export") << text; };
  write_manifest("smelt-export 2\n");
  CHECK(refused(x - x * x, "needs a newer Smelt"));
  for (const std::string numbers : {" four\n", " 2147483647 0 \n"}) {
    write_manifest("smelt-export 1\nx86-64-v2" + numbers);
    CHECK(refused(x - x * x, "is damaged"));
  }
  write_manifest("smelt-export 1\nsm_80 108 166912 NVIDIA A100\n");
  CHECK(refused(x - x * x, "has no code that runs on cpu"));
  write_manifest("smelt-export 1\nsm_80 108 166912 NVIDIA A100\n" + least_cpu + " 4 0 \n");
  CHECK(same(x - x * x, all({13}, -2)));
}

namespace {

Verdict doubles() { return same(filled({3}, 1) * 2, all({3}, 2)); }

}  // namespace

TEST_CASE("child: a small expression", "[.][small]") { report(doubles); }

TEST_CASE("child: the same on sixteen threads", "[.][threads]") {
  const int refusals = on_sixteen_threads([] { return static_cast<bool>(refused(doubles, "cannot open the LLVM")); });
  fmt::print("{} refused, {} right\n", refusals,
             refusals > 0 ? 0 : on_sixteen_threads([] { return static_cast<bool>(doubles()); }));
}

TEST_CASE("child: the same as another user", "[.][stranger]") {
  constexpr uid_t nobody = 65534;
  if (geteuid() == 0) REQUIRE(seteuid(nobody) == 0);
  report(doubles);
  // LeakSanitizer must be able to trace the process as it ends.
  REQUIRE(seteuid(getuid()) == 0);
  prctl(PR_SET_DUMPABLE, 1);
}

TEST_CASE("child: the same beside an older LLVM", "[.][other-llvm]") {
  int opened = 0;
  for (const char* name : {"libLLVM-14.so.1", "libLLVM-15.so.1", "libLLVM.so.19.1"}) {
    opened += opened == 0 && dlopen(name, RTLD_NOW | RTLD_GLOBAL) != nullptr ? 1 : 0;
  }
  opened > 0 ? report(doubles) : fmt::print("only one LLVM\n");
}

TEST_CASE("child: the limits", "[.][limits]") {
  const auto [disk_bytes, code_bytes, plan_bytes, plans] = sm::cache_limits();
  fmt::print("{} {} {} {}\n", disk_bytes, code_bytes, plan_bytes, plans);
}

TEST_CASE("child: a network", "[.][network]") {
  report([] {
    const Floats x = filled({16, 20}, 0.5);
    REQUIRE(doubles());
    return same(sm::compile(network(sm::constant(filled({20, 24}, 1))), x)(x), all({16}, 480));
  });
}

TEST_CASE("child: a product worth tuning", "[.][product]") {
  report([] {
    const auto product = sm::matmul(filled({250, 300}, 1), sm::constant(filled({300, 240}, 1)));
    const Verdict verdict = same(product, all({250, 240}, 300));
    fmt::print("schedule {}\n", sm::explain(product).kernels.at(0).schedule);
    return verdict;
  });
}
