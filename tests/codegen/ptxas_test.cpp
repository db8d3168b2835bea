// Every GPU kernel that the other tests left in the cache, assembled by ptxas.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <smelt/core/files.hpp>
#include <smelt/core/settings.hpp>
#include <smelt/smelt.hpp>
#include <thread>

#include "support/cached_ptx.hpp"
#include "support/catch.hpp"

namespace sm = smelt;

namespace {

/// ptxas succeeds, and only informs, when it ignores a `setmaxnreg`, serialises a `wgmma` or adds a wait for one.
bool tells_of_slow_code(const std::string& log) {
  constexpr std::array codes{7504, 7507, 7508, 7510, 7511, 7512, 7513, 7514, 7515, 7516, 7517, 7518};
  return log.find("Potential Performance Loss") != std::string::npos || std::ranges::any_of(codes, [&](int code) {
           return log.find(fmt::format("(C{})", code)) != std::string::npos;
         });
}

/// What ptxas says if it refuses the PTX, spills a register, or makes slower code than was asked for.
std::string complaint(const std::string& ptxas, const std::string& ptx, const std::string& architecture,
                      const std::string& path) {
  std::ofstream(path + ".ptx") << ptx;
  const std::string command =
      fmt::format("'{0}' -arch={1} --warn-on-spills --warning-as-error '{2}.ptx' -o '{2}.cubin' >'{2}.log' 2>&1", ptxas,
                  architecture, path);
  const bool is_refused = std::system(command.c_str()) != 0;
  const std::string log = sm::core::read_file(path + ".log").value_or("");
  if (!is_refused && !tells_of_slow_code(log)) return "";
  return fmt::format("{} for {}: {}{}", is_refused ? "refused" : "slowed", architecture, log, ptx);
}

/// Each of the module's own names with `suffix` added. They are declared on the lines that start with a dot.
/// Parameters, which inline PTX names too, belong to their kernel and keep their names.
std::string renamed(const std::string& ptx, const std::string& suffix) {
  std::set<std::string> names;
  std::string result;
  std::string word;
  bool declares = false;
  for (const char c : ptx) {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.' || c == '%') {
      declares = declares || (c == '.' && word.empty() && result.ends_with('\n'));
      word += c;
      continue;
    }
    if (declares && !word.empty() && (c == '(' || c == '[')) names.insert(word);
    result += word;
    if (names.contains(word)) result += suffix;
    result += c;
    word.clear();
    declares = declares && c != '\n';
  }
  return result + word;
}

/// Starting ptxas costs about as much as a small kernel, so modules with one header are joined.
struct Batch {
  std::string architecture;
  std::string joined;
  std::vector<const std::string*> modules = {};
};

std::string target_of(const std::string& ptx) {
  const std::size_t start = ptx.find(".target ") + 8;
  return ptx.substr(start, ptx.find_first_of(", \n", start) - start);
}

std::vector<Batch> batches_of(const std::vector<CachedPtx>& modules) {
  std::vector<Batch> batches;
  std::map<std::string, std::size_t> filling;
  for (const auto& [path, ptx] : modules) {
    const std::string own = target_of(ptx);
    const std::string header = ptx.substr(0, ptx.find('\n', ptx.find(".address_size")));
    std::vector architectures{own};
    const bool is_sampled = ptx.size() % 8 == 0 || ptx.find("mma.sync") != std::string::npos;
    // Code for sm_90a runs on no other architecture.
    if (own != "sm_75" && own != "sm_90a" && is_sampled)
      architectures.push_back(ptx.size() / 8 % 2 == 0 ? "sm_90" : "sm_120");
    for (const std::string& architecture : architectures) {
      const auto [place, is_new] = filling.try_emplace(architecture + header, batches.size());
      if (is_new) batches.push_back({architecture, header});
      Batch& batch = batches[place->second];
      batch.joined += renamed(ptx.substr(header.size()), fmt::format("_of{}", batch.modules.size()));
      batch.modules.push_back(&ptx);
      if (batch.modules.size() == 16) filling.erase(place);
    }
  }
  return batches;
}

/// The verdict is that on the modules as they are, since joining them may itself be the fault.
std::string complaint(const std::string& ptxas, const Batch& batch, const std::string& path) {
  std::string all;
  if (complaint(ptxas, batch.joined, batch.architecture, path).empty()) return all;
  for (const std::string* ptx : batch.modules) all += complaint(ptxas, *ptx, batch.architecture, path);
  return all;
}

/// A kernel for sm_90a. Words in capitals in `body` stand for the instructions below.
std::string hopper_kernel(std::string body) {
  const auto for_each_value = [](std::string_view form, std::string_view separator) {
    std::string text;
    for (int i = 0; i < 32; ++i)
      text += fmt::format("{}{}", i == 0 ? "" : separator, fmt::format(fmt::runtime(form), i));
    return text;
  };
  const std::map<std::string, std::string> phrases{
      {"FENCE", "wgmma.fence.sync.aligned;"},
      {"NARROW", "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%d0, %d1, %d2, %d3}, %rd, %rd, 1, 1, 1, 0, 0;"},
      {"WIDE", fmt::format("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {{{}}}, %rd, %rd, 0, 1, 1, 0, 0;",
                           for_each_value("%d{}", ", "))},
      {"COMMIT", "wgmma.commit_group.sync.aligned;"},
      {"WAIT", "wgmma.wait_group.sync.aligned"},
      {"SHRINK", "setmaxnreg.dec.sync.aligned.u32"},
      {"STORE", "st.global.v4.f32 [%rd], {%d0, %d1, %d2, %d3};"},
      {"HOLD", for_each_value("ld.volatile.global.f32 %d{}, [%rd];", " ") +
                   for_each_value("st.volatile.global.f32 [%rd], %d{};", " ")},
      {"REPEAT", "ld.volatile.global.u32 %r, [%rd]; setp.lt.u32 %p, %r, 5; @%p bra again;"},
      {"CALL", "{ .param .b64 text; .param .b32 count; st.param.b64 [text], 0; call (count), vprintf, (text, text); }"},
      {"BOUNDED", ".maxntid 384 .minnctapersm 1 BEGIN"},
  };
  const auto expand = [&](const std::string& word, const std::string& meaning) {
    for (std::size_t at = 0; (at = body.find(word)) != std::string::npos;) body.replace(at, word.size(), meaning);
  };
  for (const auto& [word, meaning] : phrases) expand(word, meaning);
  expand("BEGIN", R"({ .reg .b64 %rd; .reg .f32 %d<32>; .reg .b32 %r; .reg .pred %p;
      ld.param.u64 %rd, [data]; ld.global.v4.f32 {%d0, %d1, %d2, %d3}, [%rd];
      mov.u32 %r, %tid.x; setp.lt.u32 %p, %r, 5;)");
  return fmt::format(R"(.version 8.0 .target sm_90a .address_size 64
      .extern .func (.param .b32 count) vprintf(.param .b64 text, .param .b64 values);
      .visible .entry k(.param .u64 data) {} ret; }})",
                     body);
}

}  // namespace

TEST_CASE("a spill, an ignored setmaxnreg and a serialised wgmma are each a complaint, unlike a near miss") {
  const auto ptxas = sm::core::environment("SMELT_TEST_PTXAS");
  if (!ptxas) return skip("ptxas was not found");
  // Each body has a gap. C7517 comes without the words "Potential Performance Loss", and C7520 is known only by them.
  const auto [message, body, flaw, cure] = GENERATE(table<std::string, std::string, std::string, std::string>({
      {"spilled", ".maxnreg {} BEGIN HOLD", "24", "64"},
      {"(C7507)", "BOUNDED SHRINK {}; FENCE WIDE COMMIT WAIT 0; STORE", "24", "96"},
      {"(C7508)", "{} SHRINK 40; STORE", "BEGIN", "BOUNDED"},
      {"(C7510)", "BOUNDED {} FENCE NARROW COMMIT WAIT 0; STORE", "CALL", ""},
      {"(C7514)", "BEGIN again: FENCE NARROW COMMIT WAIT {}; STORE REPEAT WAIT 0; STORE", "1", "0"},
      {"(C7515)", "BEGIN again: FENCE NARROW COMMIT WAIT 1; {} REPEAT WAIT 0; STORE",
       "ld.volatile.global.f32 %d0, [%rd];", ""},
      {"(C7517)", "BEGIN FENCE NARROW COMMIT {} STORE", "", "WAIT 0;"},
      {"(C7518)", "BEGIN FENCE NARROW COMMIT {} WAIT 0; skip: STORE", "@%p bra skip;", ""},
      {"(C7520)", "BEGIN @%p bra skip; {} NARROW COMMIT WAIT 0; skip: STORE", "", "FENCE"},
  }));
  const std::string path = sm::core::environment("SMELT_CACHE_DIR").value() + "/planted";
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  CHECK_THAT(complaint(*ptxas, hopper_kernel(fmt::format(fmt::runtime(body), flaw)), "sm_90a", path),
             mentions(message));
  CHECK_THAT(complaint(*ptxas, hopper_kernel(fmt::format(fmt::runtime(body), cure)), "sm_90a", path),
             Catch::Equals(""));
}

TEST_CASE("modules with tensor maps are joined for sm_90a alone") {
  const auto ptxas = sm::core::environment("SMELT_TEST_PTXAS");
  if (!ptxas) return skip("ptxas was not found");
  const auto a = sm::empty<sm::Float16>({512, 512});
  const std::string ptx = sm::emit_ptx(sm::matmul(a, a), "sm_90a").at(0);
  REQUIRE_THAT(ptx, mentions("cp.async.bulk.tensor"));
  const std::vector<CachedPtx> twins{{"", ptx}, {"", ptx}};
  const std::vector<Batch> batches = batches_of(twins);
  REQUIRE(batches.size() == 1);
  REQUIRE(batches[0].architecture == "sm_90a");
  const std::string path = sm::core::environment("SMELT_CACHE_DIR").value() + "/twins";
  CHECK_THAT(complaint(*ptxas, batches[0].joined, "sm_90a", path), Catch::Equals(""));
}

TEST_CASE(
    "ptxas assembles every tested kernel with no spill or slow code, and a sample also for a newer architecture") {
  const auto ptxas = sm::core::environment("SMELT_TEST_PTXAS");
  if (!ptxas) return skip("ptxas was not found");
  const std::string cache = sm::core::environment("SMELT_CACHE_DIR").value();
  REQUIRE_THAT(complaint(*ptxas, "not PTX", "sm_80", cache + "/planted"), mentions("refused"));
  // So that there are kernels when this test runs alone.
  const auto a = sm::empty<sm::Float16>({512, 512});
  for (const char* architecture : {"sm_75", "sm_80", "sm_90", "sm_90a"})
    sm::emit_ptx(sm::softmax(sm::matmul(a, a), 1), architecture);

  const std::vector<CachedPtx> modules = cached_ptx(cache);
  REQUIRE(modules.size() >= 8);
  const std::vector<CachedPtx> spoilt{modules[0], {"", modules[0].text + "not PTX\n"}};
  REQUIRE_THAT(complaint(*ptxas, batches_of(spoilt).front(), cache + "/planted"), mentions("not PTX"));

  const std::vector<Batch> batches = batches_of(modules);
  std::vector<std::string> complaints(batches.size());
  std::atomic<std::size_t> next = 0;
  const auto assemble = [&](const std::string& path) {
    for (std::size_t i = next++; i < batches.size(); i = next++) complaints[i] = complaint(*ptxas, batches[i], path);
  };
  std::vector<std::thread> workers(std::max(std::thread::hardware_concurrency(), 1U));
  for (std::size_t i = 0; i < workers.size(); ++i) {
    workers[i] = std::thread(assemble, fmt::format("{}/worker{}", cache, i));
  }
  for (std::thread& worker : workers) worker.join();
  for (const std::string& text : complaints) {
    INFO(text);
    CHECK(text.empty());
  }
}
