// Single instructions, against values worked out from the PTX ISA.
#include <initializer_list>

#include "harness.hpp"

namespace ptxsim::test {
namespace {

struct Example {
  std::string_view code;
  std::uint64_t expected;
};

/// Each example leaves its result in whichever of p, h, r and d it writes. All four start as zero.
void check(std::initializer_list<Example> examples) {
  for (const auto& [code, expected] : examples) {
    INFO(code);
    const std::string body = fmt::format(R"(
      .reg .pred p; .reg .b16 h; .reg .b32 r; .reg .b64 d;
      mov.pred p, 0; mov.b16 h, 0; mov.b32 r, 0; mov.b64 d, 0;
      {};
      cvt.u32.u16 %r1, h; or.b32 r, r, %r1; @p or.b32 r, r, 1;
      cvt.u64.u32 %rd2, r; or.b64 d, d, %rd2;
      st.global.b64 [%rd0], d;)",
                                         code);
    const Words words = run({.body = body, .words = 2});
    CHECK(fmt::format("{:#x}", std::uint64_t{words[1]} << 32 | words[0]) == fmt::format("{:#x}", expected));
  }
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
      {"mov.b16 %h1, 0x8001; cvt.f32.f16 r, %h1", 0xb3800000},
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
      {"mov.b32 %r1, 0x40003c00; mov.b32 %r2, 0x3c004000; setp.gt.f16x2 %p1|p, %r1, %r2", 1},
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

}  // namespace
}  // namespace ptxsim::test
