// mma, ldmatrix, stmatrix and cp.async, against the coordinates that the PTX ISA manual gives for each element.
#include <algorithm>
#include <bit>

#include "forms.hpp"

namespace ptxsim::test {
namespace {

using Catch::Contains;

/// Declares `input`, a global array of words.
std::string declare_input(const Words& words) {
  std::string text = ".global .align 16 .b32 input[] = {";
  for (const std::uint32_t word : words) text += fmt::format("{},", word);
  text.back() = '}';
  return text + ";";
}

/// A small integer as an element of `type`. A tf32 has ones in the bits that are to be ignored.
std::uint32_t encode(std::string_view type, int value) {
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (type == "f32") return bits;
  if (type == "tf32") return value == 0 ? bits : bits | 0x1fff;
  if (type == "bf16" || value == 0) return bits >> 16;
  return (bits >> 16 & 0x8000) | ((bits & 0x7fffffff) - (112 << 23)) >> 13;
}

/// Lists `count` registers from %r`first`.
std::string registers(int first, int count) {
  std::string text = "{";
  for (int index = 0; index < count; ++index) text += fmt::format("%r{},", first + index);
  text.back() = '}';
  return text;
}

/// A lane has twelve words: four each for A from %r1, B from %r5 and C from %r9. It gives the last four afterwards.
Words run_mma(std::string_view instruction, const Words& fragments) {
  const std::string body = fmt::format(R"(
      mov.u64 %rd2, input; mad.wide.u32 %rd2, %r0, 48, %rd2; mad.wide.u32 %rd3, %r0, 16, %rd0;
      ld.global.v4.b32 {{%r1, %r2, %r3, %r4}}, [%rd2];
      ld.global.v4.b32 {{%r5, %r6, %r7, %r8}}, [%rd2+16];
      ld.global.v4.b32 {{%r9, %r10, %r11, %r12}}, [%rd2+32];
      mma.sync.aligned.{};
      st.global.v4.b32 [%rd3], {{%r9, %r10, %r11, %r12}};)",
                                       instruction);
  return run({.body = body, .globals = declare_input(fragments), .threads = 32, .words = 128});
}

TEST_CASE("ptxsim: mma takes and leaves each element where the manual says") {
  const FormRecorder recorder;
  const auto [input, sum, depth] = GENERATE(table<std::string_view, std::string_view, int>({{"f16", "f32", 16},
                                                                                            {"f16", "f32", 8},
                                                                                            {"bf16", "f32", 16},
                                                                                            {"bf16", "f32", 8},
                                                                                            {"tf32", "f32", 8},
                                                                                            {"tf32", "f32", 4},
                                                                                            {"f16", "f16", 16},
                                                                                            {"f16", "f16", 8}}));
  const auto a = [](int row, int k) { return (row * 5 + k * k * 3 + row * k) % 19 - 9; };
  const auto b = [](int k, int column) { return (k * 7 + column * column + k * column) % 17 - 8; };
  const auto c = [](int row, int column) { return row * 8 + column; };
  const bool is_wide = input == "tf32";

  Words fragments(32 * 12);
  Words expected(32 * 4);
  const auto put = [](std::uint32_t* words, std::string_view type, int index, int value) {
    const int per_word = type.ends_with("16") ? 2 : 1;
    words[index / per_word] |= encode(type, value) << index % per_word * 16;
  };
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane >> 2;
    const int member = lane % 4;
    for (int i = 0; i < depth / 2; ++i) {
      const int value = is_wide ? a(group + i % 2 * 8, member + i / 2 * 4)
                                : a(group + (i & 2) * 4, member * 2 + (i & 1) + (i >= 4 ? 8 : 0));
      put(&fragments[lane * 12], input, i, value);
    }
    for (int i = 0; i < depth / 4; ++i) {
      const int k = is_wide ? member + i * 4 : member * 2 + (i & 1) + (i >= 2 ? 8 : 0);
      put(&fragments[lane * 12 + 4], input, i, b(k, group));
    }
    for (int i = 0; i < 4; ++i) {
      const int row = group + (i >= 2 ? 8 : 0);
      const int column = member * 2 + (i & 1);
      int total = c(row, column);
      put(&fragments[lane * 12 + 8], sum, i, total);
      for (int k = 0; k < depth; ++k) total += a(row, k) * b(k, column);
      put(&expected[lane * 4], sum, i, total);
    }
  }
  const int tiles = depth / (is_wide ? 4 : 8);
  const std::string instruction =
      fmt::format("m16n8k{0}.row.col.{1}.{2}.{2}.{1} {3}, {4}, {5}, {3}", depth, sum, input,
                  registers(9, sum == "f32" ? 4 : 2), registers(1, 2 * tiles), registers(5, tiles));
  INFO(instruction);
  CHECK(run_mma(instruction, fragments) == expected);
}

TEST_CASE("ptxsim: mma of bytes takes each as the manual says, and its sums wrap or saturate") {
  const FormRecorder recorder;
  const bool is_a_signed = GENERATE(false, true);
  const bool is_b_signed = GENERATE(false, true);
  const bool saturates = GENERATE(false, true);
  const auto byte = [](int bits, bool is_signed) { return bits % 256 - (is_signed ? 128 : 0); };
  const auto a = [&](int row, int k) { return byte(row == 3 ? 255 : row * k * k * 37 + row * 11, is_a_signed); };
  const auto b = [&](int k, int column) { return byte(column == 5 ? 255 : (k * 53 + 7) * column, is_b_signed); };
  const auto c = [](int row, int column) { return row % 3 == 0 ? INT32_MAX - column : row % 3 == 1 ? INT32_MIN : row; };

  Words fragments(32 * 12);
  Words expected(32 * 4);
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane >> 2;
    const int member = lane % 4;
    const auto put = [&](int index, int value) {
      fragments[lane * 12 + index / 4] |= (value & 0xffU) << index % 4 * 8;
    };
    for (int i = 0; i < 16; ++i) {
      const int row = i < 4 || (i >= 8 && i < 12) ? group : group + 8;
      put(i, a(row, member * 4 + (i & 3) + (i >= 8 ? 16 : 0)));
    }
    for (int i = 0; i < 8; ++i) put(16 + i, b(member * 4 + (i & 3) + (i >= 4 ? 16 : 0), group));
    for (int i = 0; i < 4; ++i) {
      const int row = group + (i >= 2 ? 8 : 0);
      const int column = member * 2 + (i & 1);
      std::int64_t total = c(row, column);
      fragments[lane * 12 + 8 + i] = total;
      for (int k = 0; k < 32; ++k) total += a(row, k) * b(k, column);
      expected[lane * 4 + i] = saturates ? std::clamp<std::int64_t>(total, INT32_MIN, INT32_MAX) : total;
    }
  }
  const std::string instruction = fmt::format(
      "m16n8k32.row.col{0}.s32.{1}.{2}.s32 {3}, {4}, {5}, {3}", saturates ? ".satfinite" : "",
      is_a_signed ? "s8" : "u8", is_b_signed ? "s8" : "u8", registers(9, 4), registers(1, 4), registers(5, 2));
  INFO(instruction);
  CHECK(run_mma(instruction, fragments) == expected);
}

TEST_CASE("ptxsim: ldmatrix gives each lane two neighbours of a row, or of a column with .trans") {
  const FormRecorder recorder;
  const int count = GENERATE(1, 2, 4);
  const bool transposes = GENERATE(false, true);

  // Each half holds its own index. Lane l points to row 31 - l, or nowhere if its address is not needed.
  const std::string body = fmt::format(R"(
      .shared .align 16 .b8 tile[512];
      mad.lo.u32 %r1, %r0, 0x80008, 0x10000;
      add.u32 %r2, %r1, 0x20002; add.u32 %r3, %r2, 0x20002; add.u32 %r4, %r3, 0x20002;
      mov.u32 %r5, tile; mad.lo.u32 %r6, %r0, 16, %r5;
      st.shared.v4.b32 [%r6], {{%r1, %r2, %r3, %r4}};
      bar.sync 0;
      mad.lo.s32 %r6, %r0, -16, %r5;
      setp.ge.u32 %p1, %r0, {0}; @%p1 mov.u32 %r6, 99999;
      mov.b32 %r2, 0; mov.b32 %r3, 0; mov.b32 %r4, 0;
      ldmatrix.sync.aligned.m8n8.x{1}{2}.shared.b16 {3}, [%r6+496];
      mad.wide.u32 %rd3, %r0, 16, %rd0;
      st.global.v4.b32 [%rd3], {{%r1, %r2, %r3, %r4}};)",
                                       count * 8, count, transposes ? ".trans" : "", registers(1, count));
  Words expected(128);
  for (int lane = 0; lane < 32; ++lane) {
    for (int matrix = 0; matrix < count; ++matrix) {
      for (int half = 0; half < 2; ++half) {
        int row = lane / 4;
        int column = lane % 4 * 2 + half;
        if (transposes) std::swap(row, column);
        expected[lane * 4 + matrix] |= ((31 - matrix * 8 - row) * 8 + column) << half * 16;
      }
    }
  }
  CHECK(run({.body = body, .threads = 32, .words = 128}) == expected);
}

TEST_CASE("ptxsim: stmatrix lays the lanes' pairs along rows, or along columns with .trans") {
  const FormRecorder recorder;
  const bool transposes = GENERATE(false, true);
  const ScopedSetting architecture("PTXSIM_ARCH", "sm_90");
  const std::string body = fmt::format(R"(
      .shared .align 16 .b8 tile[128];
      mad.lo.u32 %r1, %r0, 0x20002, 0x10000;
      mov.u32 %r5, tile; mad.lo.u32 %r6, %r0, 16, %r5;
      stmatrix.sync.aligned.m8n8.x1{}.shared.b16 [%r6], {{%r1}};
      bar.sync 0;
      mad.lo.u32 %r6, %r0, 4, %r5; ld.shared.b32 %r1, [%r6]; st.global.b32 [%rd1], %r1;)",
                                       transposes ? ".trans" : "");
  Words expected(32);
  for (int index = 0; index < 64; ++index) {
    expected[index / 2] |= (transposes ? index % 8 * 8 + index / 8 : index) << index % 2 * 16;
  }
  CHECK(run({.body = body, .target = "sm_90", .threads = 32}) == expected);
}

TEST_CASE("ptxsim: cp.async reads no more than the source size, and fills the rest with zeros") {
  const FormRecorder recorder;
  const auto [copy, expected] = GENERATE(table<std::string_view, Words>({
      {"cg.shared.global.L2::128B [tile], [input], 16", {1, 0x2222, 3, 4}},
      {"ca.shared::cta.global [tile+8], [input], 8", {9, 9, 1, 0x2222}},
      {"ca.shared.global.L2::cache_hint [tile+4], [input+12], 4, %rd0", {9, 4, 9, 9}},
      {"cg.shared.global [tile], [input], 16, 5", {1, 0x22, 0, 0}},
      {"cg.shared.global [tile], [input+16], 16, 4", {5, 0, 0, 0}},
      {"cg.shared.global [tile], [3], 16, %r0", {0, 0, 0, 0}},
      {"ca.shared.global [tile], [3], 8, %p1", {0, 0, 9, 9}},
      {"ca.shared.global [tile], [input], 8, !%p1", {1, 0x2222, 9, 9}},
  }));
  const std::string body = fmt::format(R"(
      .shared .align 16 .b8 tile[16];
      setp.eq.u32 %p1, %r0, 0;
      st.shared.v4.b32 [tile], {{9, 9, 9, 9}};
      cp.async.{};
      cp.async.commit_group;
      cp.async.wait_group 0;
      ld.shared.v4.b32 {{%r1, %r2, %r3, %r4}}, [tile];
      st.global.v4.b32 [%rd0], {{%r1, %r2, %r3, %r4}};)",
                                       copy);
  INFO(copy);
  CHECK(run({.body = body, .globals = declare_input({1, 0x2222, 3, 4, 5}), .words = 4}) == expected);
}

constexpr std::string_view small_mma =
    "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%r1,%r2}, {%r0,%r0}, {%r0}, {%r0,%r0};";

TEST_CASE("ptxsim: matrix instructions and cp.async are refused where the target or version lacks them") {
  using Text = std::string_view;
  const auto [body, target, version, reason] = GENERATE(table<Text, Text, Text, std::string>({
      {small_mma, "sm_70", "7.0", "sm_75"},
      {small_mma, "sm_75", "6.4", ".version 6.5"},
      {"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 %r1;", "sm_75", "7.0", "sm_80"},
      {"mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 %r1;", "sm_75", "7.0", "sm_80"},
      {"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 %r1;", "sm_75", "7.0", "sm_80"},
      {"mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 %r1;", "sm_75", "7.0", "sm_80"},
      {"mma.sync.aligned.m16n8k8.col.row.f32.f16.f16.f32 %r1;", "sm_80", "7.0", "expected .row.col"},
      {"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [0];", "sm_75", "6.3", ".version 6.5"},
      {"stmatrix.sync.aligned.m8n8.x1.shared.b16 [0], {%r1};", "sm_80", "7.8", "sm_90"},
      {"cp.async.wait_all;", "sm_75", "7.0", "sm_80"},
      {"cp.async.cg.shared.global [0], [%rd0], 8;", "sm_80", "7.0", "must be 16"},
      {"cp.async.cg.shared.global.L2::128B [0], [%rd0], 16;", "sm_80", "7.3", ".version 7.4"},
      {"cp.async.cg.shared.global [0], [%rd0], 16, %p1;", "sm_80", "7.4", ".version 7.5"},
      {"cp.async.cg.shared::cta.global [0], [%rd0], 16;", "sm_80", "7.7", ".version 7.8"},
  }));
  CHECK_THAT(attempt({.body = body, .target = target, .version = version}).description,
             Contains("CUDA_ERROR_INVALID_PTX: line 10") && Contains(reason));
}

TEST_CASE("ptxsim: mma needs every lane of the warp") {
  CHECK(attempt({.body = small_mma, .target = "sm_75", .version = "6.5", .threads = 32}).result == CUDA_SUCCESS);
  CHECK_THAT(attempt({.body = small_mma, .threads = 48}).description,
             Contains("thread (32, 0, 0), line 10") && Contains("all 32 lanes"));
  const std::string split = fmt::format("setp.lt.u32 %p1, %r0, 16; @%p1 {0} @!%p1 {0}", small_mma);
  CHECK(attempt({.body = split, .threads = 32}).result == CUDA_ERROR_LAUNCH_FAILED);
}

}  // namespace
}  // namespace ptxsim::test
