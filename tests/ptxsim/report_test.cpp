// The counts, against values worked out by hand.
#include <nlohmann/json.hpp>

#include "report_api.hpp"
#include "tensor_maps.hpp"

namespace ptxsim::test {
namespace {

using nlohmann::json;

json counts_of(const Program& program) {
  ptxsimTakeReport();
  run(program);
  const json launches = json::parse(ptxsimTakeReport()).at("launches");
  REQUIRE(launches.size() == 1);
  return launches[0];
}

json widths(const std::string& width, int bytes) {
  json result{{"1", 0}, {"2", 0}, {"4", 0}, {"8", 0}, {"16", 0}};
  result[width] = bytes;
  return result;
}

constexpr std::string_view zeros = ".global .align 128 .b8 zeros[4096];";

TEST_CASE("ptxsim: a report describes each launch once") {
  const Program program{
      .body = ".shared .b32 cell; // \"quoted\"\t\\", .blocks = 3, .threads = 40, .shared_bytes = 100};
  const json launch = counts_of(program);
  CHECK(launch["kernel"] == "k");
  CHECK(launch["grid"] == json{3, 1, 1});
  CHECK(launch["blocks_run"] == 3);
  CHECK(launch["block"] == json{40, 1, 1});
  CHECK(launch["shared_bytes"] == 104);
  CHECK(launch["ptx"] == program.text());
  CHECK(json::parse(ptxsimTakeReport()).at("launches").empty());
}

TEST_CASE("ptxsim: a sample runs and counts one block from each range of the grid, at varying places") {
  // Each block stores 1 in its own word, after a load of it that the checks would refuse.
  const std::string_view body = R"(
      mov.u32 %r1, %ctaid.x; mad.wide.u32 %rd2, %r1, 4, %rd0; ld.global.b32 %r2, [%rd2]; st.global.b32 [%rd2], 1;)";
  const auto [blocks, expected] = GENERATE(table<unsigned, Words>({
      {40, {5, 11, 27, 33}},
      {6, {1, 2, 4, 5}},
      {3, {0, 1, 2}},
  }));
  const ScopedSetting sample("PTXSIM_SAMPLE", "4");
  ptxsimTakeReport();
  const Words words = run({.body = body, .blocks = blocks, .words = blocks});
  Words ran;
  for (unsigned block = 0; block < blocks; ++block) {
    if (words[block] == 1) ran.push_back(block);
  }
  CHECK(ran == expected);
  const json launch = json::parse(ptxsimTakeReport()).at("launches").at(0);
  CHECK(launch["grid"] == json{blocks, 1, 1});
  CHECK(launch["blocks_run"] == expected.size());
  CHECK(launch["sectors_written"] == expected.size());
}

TEST_CASE("ptxsim: sectors are counted for each request, and once for each block") {
  // Each of a block's two warps reads 32 words that lie 8 bytes apart, then those 4 bytes on: 8 sectors, twice. Each
  // writes 32 bytes in a row from byte 4 or 36: two sectors, of which they share one.
  const std::string_view body = R"(
      mov.u64 %rd2, zeros; mad.wide.u32 %rd2, %r0, 8, %rd2;
      ld.global.b32 %r1, [%rd2]; ld.b32 %r1, [%rd2+4];
      mov.u32 %r2, %ctaid.x; mad.lo.u32 %r2, %r2, 128, %r0; mad.wide.u32 %rd3, %r2, 1, %rd0;
      st.global.b8 [%rd3+4], %r1;)";
  const json launch = counts_of({.body = body, .globals = zeros, .blocks = 5, .threads = 64, .words = 160});
  CHECK(launch["sectors_read"] == 5 * 16);
  CHECK(launch["sectors_read_requested"] == 5 * 32);
  CHECK(launch["sectors_written"] == 5 * 3);
  CHECK(launch["sectors_written_requested"] == 5 * 4);
  CHECK(launch["global_load_bytes"] == widths("4", 5 * 64 * 8));
  CHECK(launch["global_store_bytes"] == widths("1", 5 * 64));
}

TEST_CASE("ptxsim: cp.async counts as a load of its width, less the zeros that it fills in") {
  const std::string_view body = R"(
      .shared .align 16 .b8 tile[1024];
      mov.u64 %rd2, zeros; mad.wide.u32 %rd2, %r0, 16, %rd2; mul.lo.u32 %r1, %r0, 32;
      setp.lt.u32 %p1, %r0, 6; selp.b32 %r2, 16, 0, %p1;
      cp.async.cg.shared.global [%r1], [%rd2], 16, %r2;)";
  const json launch = counts_of({.body = body, .globals = zeros, .threads = 32});
  CHECK(launch["sectors_read"] == 3);
  CHECK(launch["sectors_read_requested"] == 3);
  CHECK(launch["global_load_bytes"] == widths("16", 96));
  CHECK(launch["bank_conflicts"] == 4);  // Each quarter writes 256 bytes with gaps, in two wavefronts.
}

TEST_CASE("ptxsim: TMA counts as 16-byte accesses, less what lies outside the tensor and without its map") {
  // Of the box's four rows of 128 bytes, the load finds three in the tensor and the store two.
  const char* const text = R"(.version 8.0 .target sm_90a .address_size 64
      .entry k(.param .align 64 .b8 map[128]) {
      .shared .align 128 .b8 tile[512]; .shared .b64 full; .reg .b64 %map; .reg .pred %p;
      mov.b64 %map, map; cvta.param.u64 %map, %map;
      mbarrier.init.shared.b64 [full], 1; mbarrier.arrive.expect_tx.shared.b64 _, [full], 512;
      cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%map, {0, 1}], [full];
    spin:
      mbarrier.try_wait.parity.shared.b64 %p, [full], 0; @!%p bra spin;
      cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {0, 2}], [tile];
      cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; })";
  const ScopedHopper hopper;
  const DeviceVector tensor(Words(128));
  CUtensorMap map = MapArguments{.address = tensor.address(), .sizes = {32, 4}, .strides = {128}, .box = {32, 4}}.map();
  CUmodule module = nullptr;
  require_success(cuModuleLoadData(&module, text));
  CUfunction kernel = nullptr;
  require_success(cuModuleGetFunction(&kernel, module, "k"));
  std::array<void*, 1> arguments{&map};
  ptxsimTakeReport();
  require_success(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments.data(), nullptr));
  const json launch = json::parse(ptxsimTakeReport()).at("launches").at(0);
  CHECK(launch["sectors_read"] == 3 * 4);
  CHECK(launch["sectors_read_requested"] == 3 * 4);
  CHECK(launch["global_load_bytes"] == widths("16", 3 * 128));
  CHECK(launch["sectors_written"] == 2 * 4);
  CHECK(launch["global_store_bytes"] == widths("16", 2 * 128));
}

TEST_CASE("ptxsim: bank conflicts are the wavefronts beyond the ideal") {
  constexpr std::string_view word = "ld.shared.b32 %r2, [%r1];";
  constexpr std::string_view pair = "ld.shared.v2.b32 {%r2, %r3}, [%r1];";
  constexpr std::string_view quad = "ld.shared.v4.b32 {%r2, %r3, %r4, %r5}, [%r1];";
  constexpr std::string_view two_tiles = "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r2, %r3}, [%r1];";
  const auto [access, stride, conflicts] = GENERATE_COPY(table<std::string_view, int, int>({
      {word, 0, 0},
      {word, 4, 0},
      {word, 8, 1},
      {word, 128, 31},
      {word, 132, 0},
      {"and.b32 %r1, %r1, 128; ld.shared.b32 %r2, [%r1];", 128, 1},
      {"setp.lt.u32 %p1, %r0, 3; @%p1 st.shared.b32 [%r1], 0;", 128, 2},
      {"ld.shared.b8 %r2, [%r1];", 1, 0},
      {"st.shared.b16 [%r1], 0;", 64, 15},
      {pair, 8, 0},
      {pair, 16, 2},
      {pair, 128, 2 * 15},
      {quad, 16, 0},
      {quad, 64, 4 * 3},
      {quad, 144, 0},
      {two_tiles, 128, 2 * 7},
      {two_tiles, 80, 0},
  }));
  const std::string body = fmt::format(R"(
      .shared .align 16 .b8 tile[4608];
      mul.lo.u32 %r1, %r0, 4;
    fill:
      st.shared.b32 [%r1], 0; add.u32 %r1, %r1, 128; setp.lt.u32 %p1, %r1, 4608; @%p1 bra fill;
      bar.sync 0;
      mul.lo.u32 %r1, %r0, {};
      {})",
                                       stride, access);
  INFO(access << " with a stride of " << stride);
  const json launch = counts_of({.body = body, .threads = 32});
  CHECK(launch["bank_conflicts"] == conflicts);
  CHECK(launch["lines"].back()["bank_conflicts"] == conflicts);
}

TEST_CASE("ptxsim: an instruction counts once for each time that a warp comes to it") {
  const std::string_view body = R"(mov.b32 %r1, 0;
    again:
      mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r2, %r3}, {%r1, %r1}, {%r1}, {%r1, %r1};
      add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 5; @%p1 bra again;
      setp.lt.u32 %p1, %r0, 7; @!%p1 bra done;
      neg.s32 %r1, %r1;
    done:
      ret;
      trap;)";
  const json launch = counts_of({.body = body, .blocks = 3, .threads = 64});
  // The harness adds three instructions, and only the first warp negates.
  CHECK(launch["warp_instructions"] == 3 * (2 * (3 + 1 + 5 * 4 + 2 + 1) + 1));
  CHECK(launch["matrix_instructions"] == 3 * 2 * 5);
  REQUIRE(launch["lines"].size() == 12);
  CHECK(launch["lines"][10] == json{{"line", 15}, {"form", "neg.s32"}, {"executed", 3}, {"bank_conflicts", 0}});
}

}  // namespace
}  // namespace ptxsim::test
