// Single instructions, against values worked out from the PTX ISA. A row here is all it takes to cover a form.
#include <algorithm>
#include <initializer_list>
#include <numeric>

#include "forms.hpp"
#include "tensor_maps.hpp"

namespace ptxsim::test {
namespace {

/// `add.(s|u)(16|32)` stands for four texts.
std::vector<std::string> expand(const std::string& pattern) {
  const std::size_t open = pattern.find('(');
  if (open == std::string::npos) return {pattern};
  const std::size_t close = pattern.find(')', open);
  std::vector<std::string> texts;
  for (std::size_t start = open + 1, end = 0; start <= close; start = end + 1) {
    end = pattern.find_first_of("|)", start);
    const auto rest = expand(pattern.substr(0, open) + pattern.substr(start, end - start) + pattern.substr(close + 1));
    texts.insert(texts.end(), rest.begin(), rest.end());
  }
  return texts;
}

struct Example {
  std::string pattern;
  std::uint64_t expected;
};

/// Each example leaves its result in whichever of p, h, r and d it writes. All four start as zero.
void check(std::initializer_list<Example> examples, std::string_view target = "sm_80") {
  for (const auto& [pattern, expected] : examples) {
    for (const std::string& code : expand(pattern)) {
      INFO(code);
      const std::string body = fmt::format(R"(
        .reg .pred p; .reg .b16 h; .reg .b32 r; .reg .b64 d;
        mov.pred p, 0; mov.b16 h, 0; mov.b32 r, 0; mov.b64 d, 0;
        {};
        cvt.u32.u16 %r1, h; or.b32 r, r, %r1; @p or.b32 r, r, 1;
        cvt.u64.u32 %rd2, r; or.b64 d, d, %rd2;
        st.global.b64 [%rd0], d;)",
                                           code);
      const FormRecorder recorder;
      const Words words = run({.body = body, .target = target, .version = "8.0", .words = 2});
      CHECK(fmt::format("{:#x}", std::uint64_t{words[1]} << 32 | words[0]) == fmt::format("{:#x}", expected));
    }
  }
}

TEST_CASE("ptxsim: Hopper has pairs of integers, a rectifying maximum, and conversions of integers to bf16") {
  const ScopedHopper hopper;
  const std::string pairs = "mov.b32 %r1, 0x0002ffff; mov.b32 %r2, 0x80000003; ";
  check(
      {
          {pairs + "add.(s|u)16x2 r, %r1, %r2", 0x8002'0002},
          {pairs + "max.u16x2 r, %r1, %r2", 0x8000'ffff},
          {pairs + "min.u16x2 r, %r1, %r2", 0x0002'0003},
          {pairs + "max.s16x2 r, %r1, %r2", 0x0002'0003},
          {pairs + "min.s16x2 r, %r1, %r2", 0x8000'ffff},
          {"max.relu.s32 r, -5, -3", 0},
          {"max.relu.s32 r, -5, 3", 3},
          {"min.relu.s32 r, -5, 3", 0},
          {"min.relu.s32 r, 5, 3", 3},
          {"cvt.rn.bf16.(s16|s32) h, -259", 0xc382},
          {"cvt.rn.bf16.u16 h, 0xffff", 0x4780},
          {"cvt.rn.bf16.u32 h, -1", 0x4f80},
      },
      "sm_90");
}

TEST_CASE("ptxsim: integer arithmetic wraps, widens and saturates") {
  check({
      {"add.s16 h, 32767, 2", 0x8001},
      {"add.s64 d, 0xffffffff, 1", 0x1'00000000},
      {"add.sat.s32 r, 2147483647, 5", 0x7fffffff},
      {"sub.sat.s32 r, -2147483648, 5", 0x80000000},
      {"sub.u64 d, 0, 2", 0xffffffff'fffffffe},
      {"mul.lo.u16 h, 0xffff, 0xffff", 1},
      {"mul.hi.u16 h, 0xffff, 0xffff", 0xfffe},
      {"mul.hi.s32 r, -2, 3", 0xffffffff},
      {"mul.hi.u32 r, -2, 3", 2},
      {"mul.hi.s64 d, -1, -1", 0},
      {"mul.hi.u64 d, -1, -1", 0xffffffff'fffffffe},
      {"mul.wide.s16 r, -2, 3", 0xfffffffa},
      {"mul.wide.u32 d, -1, 2", 0x1'fffffffe},
      {"mad.lo.s32 r, 6, 7, -2", 40},
      {"mad.wide.s32 d, -6, 7, 2", 0xffffffff'ffffffd8},
      {"div.s32 r, -7, 2", 0xfffffffd},
      {"div.s32 r, -2147483648, -1", 0x80000000},
      {"div.u32 r, 7, 0xffffffff", 0},
      {"rem.s16 h, -7, 2", 0xffff},
      {"rem.u64 d, 0x100000005, 0x100000000", 5},
      {"abs.s16 h, -3", 3},
      {"neg.s64 d, 1", 0xffffffff'ffffffff},
      {"min.s32 r, -1, 1", 0xffffffff},
      {"min.u32 r, -1, 1", 1},
      {"max.s16 h, -1, 1", 1},
  });
}

TEST_CASE("ptxsim: shifts clamp their count, and bit fields stop at the top bit") {
  check({
      {"shl.b32 r, 1, 32", 0},
      {"shl.b16 h, 0x8001, 1", 2},
      {"shl.b64 d, 1, 40", 0x100'00000000},
      {"shr.s32 r, -8, 99", 0xffffffff},
      {"shr.u32 r, -8, 32", 0},
      {"shr.s16 h, 0x8000, 4", 0xf800},
      {"shr.b16 h, -1, 4", 0x0fff},
      {"shf.l.wrap.b32 r, 0x12345678, 0x9abcdef0, 40", 0xbcdef012},
      {"shf.l.clamp.b32 r, 0x12345678, 0x9abcdef0, 40", 0x12345678},
      {"shf.r.wrap.b32 r, 0x12345678, 0x9abcdef0, 8", 0xf0123456},
      {"bfe.u32 r, 0x12345678, 8, 12", 0x456},
      {"bfe.s32 r, 0xf00, 8, 4", 0xffffffff},
      {"bfe.s32 r, 0x80000000, 28, 8", 0xfffffff8},
      {"bfe.s32 r, 0x80000000, 40, 1", 0xffffffff},
      {"bfe.s64 d, -1, 3, 0", 0},
      {"bfi.b32 r, 0xab, 0x12345678, 8, 8", 0x1234ab78},
      {"bfi.b32 r, 0xab, 0x12345678, 28, 8", 0xb2345678},
      {"szext.clamp.s32 r, 0x180, 8", 0xffffff80},
      {"szext.clamp.u32 r, -1, 33", 0xffffffff},
      {"szext.wrap.u32 r, -1, 32", 0},
      {"bmsk.wrap.b32 r, 1, 2", 6},
      {"prmt.b32 r, 0x33221100, 0x77665544, 0x0527", 0x00552277},
      {"prmt.b32 r, 0x00007f80, 0, 0x9880U", 0x00ffff80},
      {"prmt.b32.f4e r, 0x33221100, 0x77665544, 1", 0x44332211},
      {"lop3.b32 r, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a},
      {"not.b16 h, 1", 0xfffe},
      {"xor.pred p, 1, 1", 0},
      {"popc.b64 r, 0xf00000001", 5},
      {"clz.b32 r, 0", 32},
      {"clz.b64 r, 0x100000000", 31},
      {"bfind.s32 r, -256", 7},
      {"brev.b32 r, 6", 0x60000000},
  });
}

TEST_CASE("ptxsim: float arithmetic rounds once, in the stated direction") {
  check({
      {"fma.rn.f32 r, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
      {"fma.rn.f64 d, 2.0, 3.0, -0.5", 0x40160000'00000000},
      {"add.rn.f32 r, 0f3F800000, 0f33800000", 0x3f800000},
      {"add.rp.f32 r, 0f3F800000, 0f33800000", 0x3f800001},
      {"sub.rz.f32 r, 0f3F800000, 0f00000001", 0x3f7fffff},
      {"sub.rm.f32 r, 1.0, 1.0", 0x80000000},
      {"mul.f32 r, 0f00000001, 2.0", 2},
      {"mul.ftz.f32 r, 0f80000001, 2.0", 0x80000000},
      {"mul.f32 r, 0f7F800000, 0.0", 0x7fffffff},
      {"mul.sat.f32 r, 0f7F800000, 0.0", 0},
      {"add.sat.f32 r, 0.75, 0.75", 0x3f800000},
      {"div.rn.f32 r, 1.0, 3.0", 0x3eaaaaab},
      {"div.rz.f32 r, 1.0, 3.0", 0x3eaaaaaa},
      {"rcp.rn.f64 d, 4.0", 0x3fd00000'00000000},
      {"sqrt.rn.f32 r, 2.0", 0x3fb504f3},
      {"rsqrt.approx.f32 r, 4.0", 0x3f000000},
      {"ex2.approx.ftz.f32 r, -130.0", 0},
      {"lg2.approx.f32 r, 8.0", 0x40400000},
      {"copysign.f32 r, -1.0, 2.0", 0xc0000000},
      {"abs.f32 r, -0.0", 0},
      {"min.f32 r, 0.0, -0.0", 0x80000000},
      {"max.f32 r, -0.0, 0.0", 0},
      {"max.f32 r, 0f7FC00000, 1.0", 0x3f800000},
      {"min.f64 d, 1.0, 0d7FF8000000000000", 0x3ff00000'00000000},
      {"max.NaN.f32 r, 0f7FC00000, 1.0", 0x7fffffff},
      {"testp.normal.f32 p, 0.0", 1},
      {"testp.finite.f32 p, 0f7F800000", 0},
      {"testp.subnormal.f64 p, 0d0000000000000001", 1},
      {"mov.b32 %r1, 0x3c004000; add.f16x2 r, %r1, %r1", 0x40004400},
      // 1.0625 squared lies halfway between two bf16 values, and the tiny addend breaks the tie.
      {"mov.b16 %h1, 0x3f88; mov.b16 %h2, 0x0080; fma.rn.bf16 h, %h1, %h1, %h2", 0x3f91},
  });
}

TEST_CASE("ptxsim: cvt extends, rounds and saturates") {
  check({
      {"cvt.s64.s8 d, 0x180", 0xffffffff'ffffff80},
      {"cvt.u64.s32 d, -1", 0xffffffff'ffffffff},
      {"cvt.s64.u32 d, -1", 0xffffffff},
      {"cvt.s8.u32 r, 0x1ff", 0xffffffff},
      {"cvt.u32.u64 r, 0x500000007", 7},
      {"cvt.sat.u8.s32 h, -5", 0},
      {"cvt.sat.s8.u64 h, -5", 127},
      {"cvt.sat.s16.s32 h, -99999", 0x8000},
      {"cvt.rn.f32.s32 r, 16777217", 0x4b800000},
      {"cvt.rp.f32.s32 r, 16777217", 0x4b800001},
      {"cvt.rz.f32.u64 r, -1", 0x5f7fffff},
      {"cvt.rn.f32.u32 r, -1", 0x4f800000},
      {"cvt.rn.f16.s16 h, -2", 0xc000},
      {"cvt.rn.bf16.u64 h, 0x8080000000000001", 0x5f01},
      {"cvt.rni.s32.f32 r, 2.5", 2},
      {"cvt.rmi.s32.f32 r, -0.5", 0xffffffff},
      {"cvt.rpi.f32.f32 r, -0.5", 0x80000000},
      {"cvt.rzi.s32.f32 r, 3e9", 0x7fffffff},
      {"cvt.rzi.u32.f32 r, -1.0", 0},
      {"cvt.rzi.u8.f32 h, 300.0", 255},
      {"cvt.rzi.u8.f32 r, -1.5", 0},
      {"cvt.rzi.s8.f32 r, 127.9", 127},
      {"cvt.rzi.s8.f32 r, -300.0", 0xffffff80},
      {"cvt.rzi.(s8|u8).f32 r, 0f7FC00000", 0},
      {"cvt.rzi.u64.f64 d, 1e19", 10'000'000'000'000'000'000U},
      {"cvt.rzi.s32.f32 r, 0f7FC00000", 0},
      {"cvt.rzi.s64.f32 d, 0f7FC00000", 0x80000000'00000000},
      {"cvt.rzi.s32.f64 r, 0d7FF8000000000000", 0x80000000},
      {"cvt.rz.f32.f64 r, 0.1", 0x3dcccccc},
      {"cvt.sat.f32.f32 r, -3.0", 0},
      {"cvt.rn.f16.f32 h, 65519.0", 0x7bff},
      {"cvt.rn.f16.f32 h, 65520.0", 0x7c00},
      {"cvt.rz.f16.f32 h, 1e9", 0x7bff},
      {"cvt.rm.f16.f32 h, -1e-30", 0x8001},
      {"cvt.rn.f16.f32 h, 0f33000000", 0},
      {"cvt.rn.f16.f32 h, 0f33000001", 1},
      {"cvt.rn.f16.f64 h, 0d3FF0020000000001", 0x3c01},
      {"cvt.rn.relu.f16.f32 h, -1.0", 0},
      {"cvt.rn.bf16.f32 h, 0f3F818000", 0x3f82},
      {"cvt.rn.bf16.f32 h, 0fFFC00001", 0x7fff},
      {"cvt.rn.f16x2.f32 r, 1.0, 2.0", 0x3c004000},
      {"cvt.rn.bf16x2.f32 r, 1.0, -2.0", 0x3f80c000},
      {"cvt.rna.tf32.f32 r, 0f3F800FFF", 0x3f800000},
      {"cvt.rna.tf32.f32 r, 0fBF801000", 0xbf802000},
      {"cvt.rna.tf32.f32 r, 0f7F7FF000", 0x7f800000},
      {"cvt.rna.tf32.f32 r, 0f7FFFFFFF", 0x7fffe000},
      {"mov.b16 %h1, 0x8001; cvt.f32.f16 r, %h1", 0xb3800000},
      {"mov.b16 %h1, 0xc100; cvt.rmi.f16.f16 h, %h1", 0xc200},
      {"mov.b16 %h1, 0x4100; cvt.rni.f16.f16 h, %h1", 0x4000},
      {"mov.b16 %h1, 0x7c00; cvt.f64.f16 d, %h1", 0x7ff00000'00000000},
      {"mov.b16 %h1, 0xbf80; cvt.f32.bf16 r, %h1", 0xbf800000},
  });
}

TEST_CASE("ptxsim: comparisons respect sign and NaN") {
  check({
      {"setp.lt.s16 p, -1, 1", 1},
      {"setp.lo.u32 p, -1, 1", 0},
      {"setp.ge.u64 p, 0x100000000, 1", 1},
      {"setp.ne.f32 p, 0f7FC00000, 1.0", 0},
      {"setp.neu.f32 p, 0f7FC00000, 1.0", 1},
      {"setp.num.f64 p, 1.0, 2.0", 1},
      {"setp.eq.ftz.f32 p, 0f00000001, 0.0", 1},
      {"mov.pred %p1, 0; setp.eq.and.s32 p, 1, 1, !%p1", 1},
      {"setp.eq.s32 %p1|p, 1, 2", 1},
      {"mov.pred %p1, 1; @%p1 setp.eq.s32 p|%p1, 1, 1", 1},
      {"mov.b32 %r1, 0x40003c00; mov.b32 %r2, 0x3c004000; setp.(gt|ne).f16x2 %p1|p, %r1, %r2", 1},
      // The low halves, for the first predicate, are 1 and 1; the high ones are 2 and NaN.
      {"mov.b32 %r1, 0x40003c00; mov.b32 %r2, 0x7e003c00; setp.(eq|le|ge|num).f16x2 p|%p1, %r1, %r2", 1},
      {"mov.b32 %r1, 0x40003c00; mov.b32 %r2, 0x7e003c00; setp.(eq|ne|le|ge|gt|lt|num).f16x2 %p1|p, %r1, %r2", 0},
      {"mov.b32 %r1, 0x40003c00; mov.b32 %r2, 0x7e003c00; setp.(nan|neu|gtu|ltu).f16x2 p|%p1, %r1, %r2", 0},
      {"mov.b32 %r1, 0x40003c00; mov.b32 %r2, 0x7e003c00; setp.(nan|neu|equ|geu|gtu|leu|ltu).f16x2 %p1|p, %r1, %r2", 1},
      {"set.lt.u32.f32 r, 1.0, 2.0", 0xffffffff},
      {"set.lt.f32.s32 r, 1, 2", 0x3f800000},
      {"mov.pred %p1, 0; selp.b64 d, 1, 0x200000000, %p1", 0x2'00000000},
      {"mov.pred %p1, 1; @!%p1 mov.b32 r, 5", 0},
  });
}

TEST_CASE("ptxsim: vectors put their first element lowest, and narrow loads extend") {
  check({
      {"mov.b32 %r1, 1; mov.b32 %r2, 2; mov.b64 d, {%r1, %r2}", 0x2'00000001},
      {"mov.b64 %rd2, 0x200000001; mov.b64 {_, r}, %rd2", 2},
      {"mov.b64 %rd2, 0x4000300020001; mov.b64 {%h1, %h2, %h3, h}, %rd2", 4},
      {"mov.b16 %h1, -1; mov.b16 %h2, 2; mov.b64 d, {%h1, %h2, %h2, %h1}", 0xffff0002'0002ffff},
      {"mov.b32 %r1, 0x70008; { .reg .b16 %r1; mov.b16 %r1, 0; } mov.b32 r, %r1", 0x70008},
      {"st.global.b32 [%rd0], 0x8000; ld.global.s8 d, [%rd0+1]", 0xffffffff'ffffff80},
      {"st.global.b32 [%rd0], -2; ld.global.nc.u32 d, [%rd0]", 0xfffffffe},
      {"st.global.v4.u8 [%rd0], {1, 2, 3, 4}; ld.b32 r, [%rd0]", 0x04030201},
      {".local .align 16 .b8 l[16]; st.local.v2.b64 [l], {1, 0x300000002}; ld.local.v4.b32 {_, _, _, r}, [l]", 3},
  });
}

TEST_CASE("ptxsim: integer arithmetic has every width and sign") {
  check({
      {"add.(s|u)16 h, 0xfffe, 5", 3},
      {"add.(s|u)32 r, 0xfffffffe, 0x10005", 0x10003},
      {"add.(s|u)64 d, -2, 0x100000005", 0x1'00000003},
      {"sub.(s|u)16 h, 3, 5", 0xfffe},
      {"sub.(s|u)32 r, 3, 5", 0xfffffffe},
      {"sub.(s|u)64 d, 0x200000003, 5", 0x1'fffffffe},
      {"mul.lo.(s|u)16 h, -3, 0x101", 0xfcfd},
      {"mul.lo.(s|u)32 r, -3, 0x10001", 0xfffcfffd},
      {"mul.lo.(s|u)64 d, -3, 0x100000001", 0xfffffffc'fffffffd},
      {"mul.hi.s16 h, -2, 0x4001", 0xffff},
      {"mul.wide.u16 r, 0xffff, 3", 0x2fffd},
      {"mul.wide.s32 d, -3, 0x40000000", 0xffffffff'40000000},
      {"mad.lo.(s|u)16 h, -3, 5, 1", 0xfff2},
      {"mad.lo.(s|u)32 r, -3, 5, 1", 0xfffffff2},
      {"mad.lo.(s|u)64 d, -3, 5, 0x200000000", 0x1'fffffff1},
      {"mad.hi.u32 r, -2, 3, 5", 7},
      {"mad.hi.s32 r, -2, 3, 5", 4},
      {"mad.wide.u16 r, 0xffff, 3, 0x10000", 0x3fffd},
      {"mad.wide.s16 r, 0xffff, 3, 0x10000", 0xfffd},
      {"mad.wide.u32 d, -1, 3, 0x100000000", 0x3'fffffffd},
      {"div.s16 h, -7, 2", 0xfffd},
      {"div.u16 h, -7, 2", 0x7ffc},
      {"div.u32 r, -7, 2", 0x7ffffffc},
      {"div.s64 d, -7, 2", 0xffffffff'fffffffd},
      {"div.u64 d, -7, 2", 0x7fffffff'fffffffc},
      {"rem.u16 h, -7, 4", 1},
      {"rem.u32 r, -7, 4", 1},
      {"rem.s32 r, -7, 4", 0xfffffffd},
      {"rem.s64 d, -7, 4", 0xffffffff'fffffffd},
      {"abs.s32 r, (-0x10003|0x10003)", 0x10003},
      {"abs.s64 d, (-0x100000003|0x100000003)", 0x1'00000003},
      {"neg.s16 h, 3", 0xfffd},
      {"neg.s32 r, 3", 0xfffffffd},
      {"(min.s16|max.u16) h, (-2, 1|1, -2)", 0xfffe},
      {"(min.u16|max.s16) h, (-2, 1|1, -2)", 1},
      {"(min.s32|max.u32) r, (-2, 1|1, -2)", 0xfffffffe},
      {"(min.u32|max.s32) r, (-2, 1|1, -2)", 1},
      {"(min.s64|max.u64) d, (-0x100000000, 1|1, -0x100000000)", 0xffffffff'00000000},
      {"(min.u64|max.s64) d, (-0x100000000, 1|1, -0x100000000)", 1},
  });
}

TEST_CASE("ptxsim: logic, shifts, moves and selections have every width") {
  check({
      {"and.b16 h, 0xc00c, 0xa00a", 0x8008},
      {"or.b16 h, 0xc00c, 0xa00a", 0xe00e},
      {"xor.b16 h, 0xc00c, 0xa00a", 0x6006},
      {"and.b32 r, 0xc000000c, 0xa000000a", 0x80000008},
      {"or.b32 r, 0xc000000c, 0xa000000a", 0xe000000e},
      {"xor.b32 r, 0xc000000c, 0xa000000a", 0x60000006},
      {"and.b64 d, 0xc0000000c, 0xa0000000a", 0x8'00000008},
      {"or.b64 d, 0xc0000000c, 0xa0000000a", 0xe'0000000e},
      {"xor.b64 d, 0xc0000000c, 0xa0000000a", 0x6'00000006},
      {"not.b32 r, 5", 0xfffffffa},
      {"not.b64 d, 5", 0xffffffff'fffffffa},
      {"(and.pred p, 1, 1|or.pred p, 0, 1|or.pred p, 1, 1|xor.pred p, 1, 0|not.pred p, 0|mov.pred p, -1)", 1},
      {"(and.pred p, 1, 0|and.pred p, 0, 1|or.pred p, 0, 0|xor.pred p, 0, 0|not.pred p, 1)", 0},
      {"shl.b32 r, 0x80000003, 4", 0x30},
      {"shr.(u|b)16 h, 0x8030, 4", 0x0803},
      {"shr.(u|b)32 r, 0x80000030, 4", 0x08000003},
      {"shr.s32 r, 0x80000030, 4", 0xf8000003},
      {"shr.(u|b)64 d, 0x8000000100000030, 4", 0x08000000'10000003},
      {"shr.s64 d, 0x8000000100000030, 4", 0xf8000000'10000003},
      {"shf.r.clamp.b32 r, 0x12345678, 0x9abcdef0, 40", 0x9abcdef0},
      {"bfe.u64 d, 0x9a00000000, 32, 8", 0x9a},
      {"bfe.s64 d, 0x9a00000000, 32, 8", 0xffffffff'ffffff9a},
      {"bfi.b64 d, 0xab, -1, 28, 8", 0xfffffffa'bfffffff},
      {"popc.b32 r, 0x80000007", 4},
      {"mov.(b|u|s)16 h, 0x8001", 0x8001},
      {"mov.(b|u|s)32 r, 0x80000001", 0x80000001},
      {"mov.(b|u|s)64 d, 0x8000000000000001", 0x80000000'00000001},
      {"mov.(b|f)32 r, 0fBF800001", 0xbf800001},
      {"mov.(b|f)64 d, 0dBFF0000000000001", 0xbff00000'00000001},
      {"setp.eq.b32 %p1, 0, 0; selp.(b|u|s)16 h, (-2, 5, %p1|5, -2, p)", 0xfffe},
      {"setp.eq.b32 %p1, 0, 0; selp.(b|u|s)32 r, (-2, 5, %p1|5, -2, p)", 0xfffffffe},
      {"setp.eq.b32 %p1, 0, 0; selp.(b|u|s)64 d, (-2, 5, %p1|5, -2, p)", 0xffffffff'fffffffe},
      {"setp.eq.b32 %p1, 0, 0; selp.f32 r, (-2.0, 5.0, %p1|5.0, -2.0, p)", 0xc0000000},
      {"setp.eq.b32 %p1, 0, 0; selp.f64 d, (-2.0, 5.0, %p1|5.0, -2.0, p)", 0xc0000000'00000000},
      {"mov.b32 r, 1; (bra|bra.uni) over; mov.b32 r, 2; over: add.s32 r, r, 4", 5},
      {"cvta.to.global.u64 %rd2, %rd0; st.global.b32 [%rd2], 7; cvta.global.u64 %rd3, %rd2; ld.b32 r, [%rd3]", 7},
      {".shared .b32 s; cvta.shared.u64 %rd2, s; st.b32 [%rd2], 7; cvta.to.shared.u64 %rd3, %rd2; "
       "ld.shared.b32 r, [%rd3]",
       7},
      {".local .b32 l; cvta.local.u64 %rd2, l; st.b32 [%rd2], 7; cvta.to.local.u64 %rd3, %rd2; ld.local.b32 r, [%rd3]",
       7},
  });
}

TEST_CASE("ptxsim: float arithmetic has every format") {
  // -1.5 and 2.5 in %h1 and %h2. The pairs %r1 and %r2 hold them too, with 4 and 0.5 in their upper halves.
  const std::string f16 = "mov.b32 %r1, 0x4400be00; mov.b32 %r2, 0x38004100; mov.b16 %h1, 0xbe00; mov.b16 %h2, 0x4100;";
  const std::string bf16 =
      "mov.b32 %r1, 0x4080bfc0; mov.b32 %r2, 0x3f004020; mov.b16 %h1, 0xbfc0; mov.b16 %h2, 0x4020;";
  check({
      {"add(|.rn).f32 r, -1.5, 2.5", 0x3f800000},
      {"sub(|.rn).f32 r, -1.5, 2.5", 0xc0800000},
      {"mul(|.rn).f32 r, -1.5, 2.5", 0xc0700000},
      {"add(|.rn).f64 d, 1.0, 0d3CA8000000000000", 0x3ff00000'00000001},
      {"sub(|.rn).f64 d, -1.5, 2.5", 0xc0100000'00000000},
      {"mul(|.rn).f64 d, -1.5, 2.5", 0xc00e0000'00000000},
      {"div.rn.f64 d, 1.0, 3.0", 0x3fd55555'55555555},
      {"div.(full|approx).f32 r, -3.0, 2.0", 0xbfc00000},
      {"rcp.rn.f32 r, 3.0", 0x3eaaaaab},
      {"rcp.approx(|.ftz).f32 r, -4.0", 0xbe800000},
      {"sqrt.rn.f64 d, 2.0", 0x3ff6a09e'667f3bcd},
      {"ex2.approx(|.ftz).f32 r, -3.0", 0x3e000000},
      {"(neg.f32 r, -1.5|abs.f32 r, -1.5|abs.f32 r, 1.5)", 0x3fc00000},
      {"(neg.f64 d, -1.5|abs.f64 d, -1.5|abs.f64 d, 1.5)", 0x3ff80000'00000000},
      {"neg.f32 r, 0.0", 0x80000000},
      {"copysign.f64 d, -1.0, 2.0", 0xc0000000'00000000},
      {"min(|.NaN).f32 r, (-1.5, 2.5|2.5, -1.5)", 0xbfc00000},
      {"max(|.NaN).f32 r, (-1.5, 2.5|2.5, -1.5)", 0x40200000},
      {"(min|max).f32 r, (0f7FC00000, 2.5|2.5, 0f7FC00000)", 0x40200000},
      {"(min|max).NaN.f32 r, (0f7FC00000, 2.5|2.5, 0f7FC00000)", 0x7fffffff},
      {"min.f64 d, (-1.5, 2.5|2.5, -1.5)", 0xbff80000'00000000},
      {"max.f64 d, (-1.5, 2.5|2.5, -1.5|2.5, 0d7FF8000000000000)", 0x40040000'00000000},
      {f16 + "add(|.rn).f16 h, %h1, %h2", 0x3c00},
      {f16 + "sub(|.rn).f16 h, %h1, %h2", 0xc400},
      {f16 + "mul(|.rn).f16 h, %h1, %h2", 0xc380},
      {f16 + "fma.rn.f16 h, %h1, %h2, %h2", 0xbd00},
      {f16 + "(neg|abs).f16 h, %h1", 0x3e00},
      {f16 + "min(|.NaN).f16 h, %h1, %h2", 0xbe00},
      {f16 + "max(|.NaN).f16 h, %h1, %h2", 0x4100},
      {f16 + "add(|.rn).f16x2 r, %r1, %r2", 0x4480'3c00},
      {f16 + "sub(|.rn).f16x2 r, %r1, %r2", 0x4300'c400},
      {f16 + "mul(|.rn).f16x2 r, %r1, %r2", 0x4000'c380},
      {f16 + "fma.rn.f16x2 r, %r1, %r2, %r2", 0x4100'bd00},
      {f16 + "neg.f16x2 r, %r1", 0xc400'3e00},
      {f16 + "abs.f16x2 r, %r1", 0x4400'3e00},
      {f16 + "min(|.NaN).f16x2 r, %r1, %r2", 0x3800'be00},
      {f16 + "max(|.NaN).f16x2 r, %r1, %r2", 0x4400'4100},
      {bf16 + "fma.rn.bf16 h, %h1, %h2, %h2", 0xbfa0},
      {bf16 + "(neg|abs).bf16 h, %h1", 0x3fc0},
      {bf16 + "min(|.NaN).bf16 h, %h1, %h2", 0xbfc0},
      {bf16 + "max(|.NaN).bf16 h, %h1, %h2", 0x4020},
      {bf16 + "fma.rn.bf16x2 r, %r1, %r2, %r2", 0x4020'bfa0},
      {bf16 + "neg.bf16x2 r, %r1", 0xc080'3fc0},
      {bf16 + "abs.bf16x2 r, %r1", 0x4080'3fc0},
      {bf16 + "min(|.NaN).bf16x2 r, %r1, %r2", 0x3f00'bfc0},
      {bf16 + "max(|.NaN).bf16x2 r, %r1, %r2", 0x4080'4020},
  });
}

TEST_CASE("ptxsim: cvt between integers chops, or extends as its source is signed") {
  const std::string source = "mov.b64 %rd2, 0x8182838485868788; mov.b32 %r2, 0x85868788; mov.b16 %h2, 0x8788;";
  check({
      {source + "cvt.(u|s)64.u8 d, %h2", 0x88},
      {source + "cvt.(u|s)64.s8 d, (%h2|%rd2)", 0xffffffff'ffffff88},
      {source + "cvt.(u|s)64.u16 d, %h2", 0x8788},
      {source + "cvt.(u|s)64.s16 d, (%h2|%rd2)", 0xffffffff'ffff8788},
      {source + "cvt.(u|s)64.u32 d, %r2", 0x85868788},
      {source + "cvt.(u|s)64.s32 d, (%r2|%rd2)", 0xffffffff'85868788},
      {source + "cvt.(u|s)32.u8 r, %h2", 0x88},
      {source + "cvt.(u|s)32.s8 r, (%h2|%r2)", 0xffffff88},
      {source + "cvt.(u|s)32.u16 r, %h2", 0x8788},
      {source + "cvt.(u|s)32.s16 r, (%h2|%r2)", 0xffff8788},
      {source + "cvt.(u|s)32.(u|s)64 r, %rd2", 0x85868788},
      {source + "cvt.(u|s)16.u8 h, %h2", 0x88},
      {source + "cvt.(u|s)16.s8 h, %h2", 0xff88},
      {source + "cvt.(u|s)16.(u|s)(32 h, %r2|64 h, %rd2)", 0x8788},
      {source + "cvt.u8.(u|s)(16 h, %h2|32 h, %r2|64 h, %rd2)", 0x88},
      {source + "cvt.s8.(u|s)(16 h, %h2|32 h, %r2|64 h, %rd2)", 0xff88},
  });
}

TEST_CASE("ptxsim: cvt goes between every integer and every float") {
  check({
      {"cvt.rn.f32.s(8|16|32|64) r, -3", 0xc0400000},
      {"cvt.rn.f64.s(8|16|32|64) d, -3", 0xc0080000'00000000},
      {"cvt.rn.f16.s(8|16|32|64) h, -3", 0xc200},
      {"cvt.rn.f32.u(8|16|32|64) r, 200", 0x43480000},
      {"cvt.rn.f64.u(8|16|32|64) d, 200", 0x40690000'00000000},
      {"cvt.rn.f16.u(8|16|32|64) h, 200", 0x5a40},
      {"cvt.rn.f32.u16 r, 0xffff", 0x477fff00},
      {"cvt.rn.f32.u64 r, -1", 0x5f800000},
      {"cvt.rn.f32.s64 r, 0x1000003000000000", 0x5d800002},
      {"cvt.rn.f64.u32 d, -1", 0x41efffff'ffe00000},
      {"cvt.rn.f64.u64 d, -1", 0x43f00000'00000000},
      {"cvt.rn.f64.s64 d, 0x20000000000003", 0x43400000'00000002},
      {"cvt.rzi.s(8|16).f(32|64) h, -2.75", 0xfffe},
      {"cvt.rzi.s32.f(32|64) r, -2.75", 0xfffffffe},
      {"cvt.rzi.s64.f(32|64) d, -2.75", 0xffffffff'fffffffe},
      {"cvt.rzi.u(8|16).f(32|64) h, 200.75", 200},
      {"cvt.rzi.u32.f(32|64) r, 3e9", 3'000'000'000},
      {"cvt.rzi.u64.f(32|64) d, 1e10", 10'000'000'000},
      {"cvt.rni.s32.f(32|64) r, (3.5|4.5)", 4},
      {"mov.b16 %h1, 0xc180; cvt.rzi.s(8|16).f16 h, %h1", 0xfffe},
      {"mov.b16 %h1, 0xc180; cvt.rzi.s32.f16 r, %h1", 0xfffffffe},
      {"mov.b16 %h1, 0xc180; cvt.rzi.s64.f16 d, %h1", 0xffffffff'fffffffe},
      {"mov.b16 %h1, 0x4180; cvt.rzi.u(8.f16 h|16.f16 h|32.f16 r|64.f16 d), %h1", 2},
      {"cvt.(rni|rzi|rpi).f32.f32 r, -2.5", 0xc0000000},
      {"cvt.(rni|rpi).f32.f32 r, 1.5", 0x40000000},
      {"cvt.(rzi|rmi).f32.f32 r, 1.5", 0x3f800000},
      {"cvt.rmi.f32.f32 r, -2.5", 0xc0400000},
      {"cvt.(rni|rzi|rpi).f64.f64 d, -2.5", 0xc0000000'00000000},
      {"cvt.(rni|rpi).f64.f64 d, 1.5", 0x40000000'00000000},
      {"cvt.(rzi|rmi).f64.f64 d, 1.5", 0x3ff00000'00000000},
      {"cvt.rmi.f64.f64 d, -2.5", 0xc0080000'00000000},
      {"cvt.rn.f32.f64 r, 0.1", 0x3dcccccd},
      {"cvt.f64.f32 d, 0f3DCCCCCD", 0x3fb99999'a0000000},
      {"cvt.rn.relu.f16x2.f32 r, 1.0, -2.0", 0x3c000000},
      {"cvt.rn.relu.bf16x2.f32 r, 1.0, -2.0", 0x3f800000},
  });
}

TEST_CASE("ptxsim: setp has every comparison for every type") {
  struct Operands {
    std::string_view type;
    int bits;
    std::uint64_t low, high, nan = 0;
  };
  // Each pair would be in the other order if its sign were misread, or if only its low half were.
  const std::vector<Operands> integers = {{"s16", 16, 0x8002, 1},         {"u16", 16, 2, 0x8001},
                                          {"s32", 32, 0x80000002, 1},     {"u32", 32, 2, 0x80000001},
                                          {"s64", 64, 1ULL << 63 | 2, 1}, {"u64", 64, 2, 1ULL << 63 | 1}};
  const std::vector<Operands> untyped = {{"b16", 16, 0, 0x8000}, {"b32", 32, 0, 1U << 31}, {"b64", 64, 0, 1ULL << 63}};
  const std::vector<Operands> floats = {{"f16", 16, 0xc000, 0xbc00, 0x7e00},
                                        {"f32", 32, 0xc0000000, 0xbf800000, 0x7fc00000},
                                        {"f64", 64, 0xc000ULL << 48, 0xbff0ULL << 48, 0x7ff8ULL << 48}};
  // The outcomes when the first operand is less, equal, greater, and a NaN.
  const auto check_comparison = [](std::string_view name, std::string_view outcomes, const auto&... families) {
    for (const auto* family : {&families...}) {
      for (const auto& [type, bits, low, high, nan] : *family) {
        const std::array<std::array<std::uint64_t, 2>, 4> pairs{{{low, high}, {low, low}, {high, low}, {nan, low}}};
        for (int order = 0; order < (nan == 0 ? 3 : 4); ++order) {
          check({{fmt::format(".reg .b{0} a, b; mov.b{0} a, {1:#x}; mov.b{0} b, {2:#x}; setp.{3}.{4} p, a, b", bits,
                              pairs[order][0], pairs[order][1], name, type),
                  outcomes[order] == 'y'}});
        }
      }
    }
  };
  check_comparison("eq", "nynn", integers, floats, untyped);
  check_comparison("ne", "ynyn", integers, floats, untyped);
  check_comparison("lt", "ynnn", integers, floats);
  check_comparison("le", "yynn", integers, floats);
  check_comparison("gt", "nnyn", integers, floats);
  check_comparison("ge", "nyyn", integers, floats);
  check_comparison("equ", "nyny", floats);
  check_comparison("neu", "ynyy", floats);
  check_comparison("ltu", "ynny", floats);
  check_comparison("leu", "yyny", floats);
  check_comparison("gtu", "nnyy", floats);
  check_comparison("geu", "nyyy", floats);
  check_comparison("num", "yyyn", floats);
  check_comparison("nan", "nnny", floats);
  const std::vector<Operands> unsigned_integers = {integers[1], integers[3], integers[5]};
  check_comparison("lo", "ynn", unsigned_integers);
  check_comparison("ls", "yyn", unsigned_integers);
  check_comparison("hi", "nny", unsigned_integers);
  check_comparison("hs", "nyy", unsigned_integers);
}

using Bytes = std::vector<std::uint8_t>;

/// A load or store, named as in `global.nc.v4.f32`. A `generic` one names no space, and here reaches local memory.
struct Access {
  explicit Access(const std::string& form)
      : space(form.substr(0, form.find('.'))),
        modifiers(space == "generic" ? form.substr(space.size() + 1) : form),
        count(form.find(".v") == std::string::npos ? 1 : form[form.find(".v") + 2] - '0'),
        kind(form[form.rfind('.') + 1]),
        bytes(std::stoi(form.substr(form.rfind('.') + 2)) / 8) {}

  std::string registers() const { return count == 1 ? "x0" : count == 2 ? "{x0, x1}" : "{x0, x1, x2, x3}"; }

  std::string space;
  std::string modifiers;
  int count;
  char kind;
  int bytes;
};

/// 0x81, 0x82, ...: no two alike, and negative in every type.
std::array<std::uint8_t, 32> counting_bytes() {
  std::array<std::uint8_t, 32> bytes{};
  std::iota(bytes.begin(), bytes.end(), 0x81);
  return bytes;
}

/// Runs `code` with `memory` pointing at the counting bytes in `space`. Gives those bytes afterwards, and then the 32
/// at `out`, which start as zero. The registers x0 to x3 have `register_bytes` each.
Bytes after_access(const std::string& space, int register_bytes, const std::string& code) {
  if (space == "generic") {
    return after_access("local", register_bytes, "cvta.local.u64 memory, memory;" + code + "mov.u64 memory, in_local;");
  }
  std::string fill, copy_back;
  for (int offset = 0; offset < 32 && space != "param"; offset += 8) {
    fill += fmt::format("ld.param.b64 word, [in_param+{1}]; st.{0}.b64 [memory+{1}], word;", space, offset);
    copy_back += fmt::format("ld.{0}.b64 word, [memory+{1}]; st.global.b64 [result+{1}], word;", space, offset);
  }
  CheckedModule module(fmt::format(R"(.version 7.8
      .target sm_80
      .address_size 64
      .global .align 16 .b8 in_global[32];
      .visible .entry k(.param .align 16 .b8 in_param[32], .param .u64 pointer) {{
      .shared .align 16 .b8 in_shared[32];
      .local .align 16 .b8 in_local[32];
      .reg .b64 memory, result, out, word; .reg .b{} x<4>;
      ld.param.u64 result, [pointer]; add.s64 out, result, 32; mov.u64 memory, in_{};
      {} {} {} }})",
                                   8 * register_bytes, space, fill, code, copy_back));
  Bytes result(64);
  module.launch("k", {1, 1}, {1, 1}, 0, counting_bytes(), result);
  return result;
}

std::vector<std::string> every_access(const std::string& spaces) {
  auto forms = expand(spaces + "(|.v2|.v4).(b8|u8|s8|b16|u16|s16|b32|u32|s32|f32)");
  for (const std::string& form : expand(spaces + "(|.v2).(b|u|s|f)64")) forms.push_back(form);
  return forms;
}

TEST_CASE("ptxsim: loads of every space, type and width are little-endian, and extend to fill their registers") {
  auto forms = every_access("(global|global.nc|shared|local|generic|param)");
  for (const auto& hinted : expand("global(.cs|.cg|.nc.L1::no_allocate|.nc.L2::128B)(|.v2|.v4).(b|u|f)32")) {
    forms.push_back(hinted);
  }
  for (const std::string& form : forms) {
    const Access access(form);
    for (int width = std::max(access.bytes, 2); width <= (access.kind == 'f' ? access.bytes : 8); width *= 2) {
      std::string code = fmt::format("ld.{} {}, [memory+16];", access.modifiers, access.registers());
      Bytes expected(32);
      for (int index = 0; index < access.count; ++index) {
        code += fmt::format("st.global.b{} [out+{}], x{};", 8 * width, 8 * index, index);
        std::fill_n(&expected[8 * index], width, access.kind == 's' ? 0xff : 0);
        std::copy_n(&counting_bytes()[16 + index * access.bytes], access.bytes, &expected[8 * index]);
      }
      INFO(code);
      const Bytes result = after_access(access.space, width, code);
      CHECK(Bytes(result.begin() + 32, result.end()) == expected);
    }
  }
}

TEST_CASE("ptxsim: stores of every space, type and width write their low bytes and no others") {
  auto forms = every_access("(global|shared|local|generic)");
  for (const auto& hinted : expand("global(.cs|.cg)(|.v2|.v4).(b|u|f)32")) forms.push_back(hinted);
  for (const std::string& form : forms) {
    const Access access(form);
    const int width = std::max(access.bytes, 2);
    std::string code;
    Bytes expected(64);
    std::ranges::copy(counting_bytes(), expected.begin());
    for (int index = 0; index < access.count; ++index) {
      const std::uint64_t value = 0x0807060504030201 + index * 0x1010101010101010;
      code += fmt::format("mov.b{} x{}, {:#x};", 8 * width, index, value << (64 - 8 * width) >> (64 - 8 * width));
      std::iota(&expected[16 + index * access.bytes], &expected[16 + (index + 1) * access.bytes], 0x10 * index + 1);
    }
    code += fmt::format("st.{} [memory+16], {};", access.modifiers, access.registers());
    INFO(code);
    CHECK(after_access(access.space, width, code) == expected);
  }
}

}  // namespace
}  // namespace ptxsim::test
