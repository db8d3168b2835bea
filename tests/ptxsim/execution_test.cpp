// Warps, blocks, the state spaces, and the faults of a running kernel.
#include "harness.hpp"

namespace ptxsim::test {
namespace {

using Catch::Contains;

constexpr std::uint32_t poison = 0xffffffff;

template <class Function>
Words for_threads(std::uint32_t count, Function function) {
  Words words(count);
  for (std::uint32_t thread = 0; thread < count; ++thread) words[thread] = function(thread);
  return words;
}

/// The value that `code` leaves in %r1, in each thread.
Words values_of(std::string_view code, unsigned threads = 32) {
  return run({.body = fmt::format("{} st.global.b32 [%rd1], %r1;", code), .threads = threads});
}

TEST_CASE("ptxsim: shuffles stay within their segment") {
  CHECK(values_of("shfl.sync.bfly.b32 %r1, %r0, 5, 31, -1;") == for_threads(32, [](auto t) { return t ^ 5; }));
  CHECK(values_of("shfl.sync.idx.b32 %r1, %r0, 11, 0x181f, -1;") ==
        for_threads(32, [](auto t) { return t / 8 * 8 + 3; }));
  CHECK(values_of("shfl.sync.down.b32 %r1, %r0, 3, 0x101f, -1;") ==
        for_threads(32, [](auto t) { return t % 16 < 13 ? t + 3 : t; }));
  CHECK(values_of("shfl.sync.up.b32 %r1|%p1, %r0, 2, 0, -1; @!%p1 mov.b32 %r1, 99;") ==
        for_threads(32, [](auto t) { return t < 2 ? 99 : t - 2; }));
}

TEST_CASE("ptxsim: votes count only the live members") {
  const auto votes = [](std::string_view code) {
    return values_of(fmt::format("setp.lt.u32 %p1, %r0, 4; {}", code), 6);
  };
  CHECK(votes("vote.sync.ballot.b32 %r1, !%p1, -1;") == Words(6, 0x30));
  CHECK(votes("vote.sync.any.pred %p2, %p1, -1; selp.b32 %r1, 1, 0, %p2;") == Words(6, 1));
  CHECK(votes("selp.b32 %r2, 15, 48, %p1; vote.sync.all.pred %p2, %p1, %r2; selp.b32 %r1, 1, 0, %p2;") ==
        Words{1, 1, 1, 1, 0, 0});
}

TEST_CASE("ptxsim: lanes meet again whatever the order of the blocks in the text") {
  const std::string_view exit_before_loop = R"(
      mov.b32 %r2, 0;
      bra.uni test;
    done:
      activemask.b32 %r3;
      shfl.sync.bfly.b32 %r1, %r2, 1, 31, -1;
      and.b32 %r1, %r1, %r3;
      st.global.b32 [%rd1], %r1;
      ret;
    test:
      setp.ge.u32 %p1, %r2, %r0;
      @%p1 bra done;
      add.s32 %r2, %r2, 1;
      bra.uni test;)";
  CHECK(run({.body = exit_before_loop, .threads = 32}) == for_threads(32, [](auto t) { return t ^ 1; }));
}

TEST_CASE("ptxsim: lanes may meet at different bar.warp.sync instructions") {
  CHECK(values_of(R"(
      .shared .b32 cell;
      setp.eq.u32 %p1, %r0, 0;
      @%p1 bra writer;
      bar.warp.sync -1;
      ld.shared.b32 %r1, [cell];
      bra.uni done;
    writer:
      mov.b32 %r1, 7;
      st.shared.b32 [cell], %r1;
      bar.warp.sync -1;
    done:)") == Words(32, 7));
}

TEST_CASE("ptxsim: brx.idx sends each lane to its own label") {
  CHECK(values_of(R"(
    table: .branchtargets b, a, b;
      brx.idx %r0, table;
    a: mov.b32 %r1, 10; bra.uni done;
    b: mov.b32 %r1, 20;
    done:)",
                  3) == Words{20, 10, 20});
}

TEST_CASE("ptxsim: a barrier orders the warps of a block, and does not wait for threads that have exited") {
  const std::string_view reverse = R"(
      setp.ge.u32 %p1, %r0, 70;
      @%p1 exit;
      mov.u32 %r1, tile;
      mad.lo.s32 %r2, %r0, 4, %r1;
      st.shared.b32 [%r2], %r0;
      bar.sync 0;
      mad.lo.s32 %r2, %r0, -4, %r1;
      ld.shared.b32 %r3, [%r2+276];
      st.global.b32 [%rd1], %r3;)";
  CHECK(
      run({.body = reverse, .globals = ".extern .shared .align 4 .b8 tile[];", .threads = 128, .shared_bytes = 280}) ==
      for_threads(128, [](auto t) { return t < 70 ? 69 - t : poison; }));
}

TEST_CASE("ptxsim: every block runs once, and atomics lose no update") {
  const std::string_view sum = R"(
      mov.u32 %r1, %ctaid.x;
      red.global.add.u32 [%rd0], %r1;
      atom.global.max.s32 %r2, [%rd0+4], %r1;)";
  CHECK(run({.body = sum, .blocks = 200, .threads = 40, .words = 2, .is_zeroed = true}) ==
        Words{40 * (199 * 200 / 2), 199});
}

TEST_CASE("ptxsim: generic addresses reach every space, and each thread has its own local memory") {
  const std::string_view body = R"(
      .local .b32 mine;
      .shared .b32 ours;
      st.shared.b32 [ours], 77;
      bar.sync 0;
      st.local.b32 [mine], %r0;
      cvta.local.u64 %rd2, mine;
      setp.eq.u32 %p1, %r0, 1; @%p1 cvta.shared.u64 %rd2, ours;
      setp.eq.u32 %p1, %r0, 2; @%p1 cvta.const.u64 %rd2, table+4;
      setp.eq.u32 %p1, %r0, 3; @%p1 cvta.global.u64 %rd2, bytes;
      ld.b32 %r1, [%rd2];
      st.b32 [%rd1], %r1;)";
  const std::string_view globals = ".const .f32 table[] = {1.0, 2.0}; .global .align 4 .b8 bytes[4] = {1, 2};";
  CHECK(run({.body = body, .globals = globals, .threads = 6}) == Words{0, 77, 0x40000000, 0x201, 4, 5});
}

TEST_CASE("ptxsim: a fault names the kernel, the thread and the line") {
  const Outcome outcome = attempt({.body = "st.global.b32 [%rd1], 0;", .blocks = 9, .threads = 64, .words = 37});
  CHECK(outcome.result == CUDA_ERROR_ILLEGAL_ADDRESS);
  CHECK_THAT(outcome.description,
             Contains("kernel k, block (0, 0, 0), thread (37, 0, 0), line 10") && Contains("148 bytes"));
}

TEST_CASE("ptxsim: each planted fault is caught") {
  const auto [body, code] = GENERATE(table<std::string_view, CUresult>({
      {"ld.global.b32 %r1, [%rd1+-4];", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"ld.global.b32 %r1, [0];", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"mov.b64 %rd2, {0, %r0}; add.s64 %rd2, %rd2, %rd0; ld.b32 %r1, [%rd2];", CUDA_ERROR_ILLEGAL_ADDRESS},
      {".shared .b32 s[4]; ld.shared.b32 %r1, [s+16];", CUDA_ERROR_ILLEGAL_ADDRESS},
      {".shared .b32 s[4]; ld.shared.b32 %r1, [%rd1];", CUDA_ERROR_ILLEGAL_ADDRESS},
      {".local .b32 l; st.local.b32 [l+4], 0;", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"ld.param.b32 %r1, [out+8];", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"ld.global.v2.b32 {%r1, %r2}, [%rd1];", CUDA_ERROR_MISALIGNED_ADDRESS},
      {"cvta.param.u64 %rd2, out; st.b32 [%rd2], 0;", CUDA_ERROR_INVALID_ADDRESS_SPACE},
      {"bar.warp.sync 1;", CUDA_ERROR_ILLEGAL_INSTRUCTION},
      {"shr.u32 %r1, %r0, 5; bar.sync %r1;", CUDA_ERROR_LAUNCH_FAILED},
      {"setp.eq.u32 %p1, %r0, 0; @%p1 bar.sync 0; @!%p1 bar.warp.sync -1;", CUDA_ERROR_LAUNCH_FAILED},
      {"trap;", CUDA_ERROR_LAUNCH_FAILED},
  }));
  const Outcome outcome = attempt({.body = body, .threads = 64});
  INFO(body << " gave " << outcome.description);
  CHECK(outcome.result == code);
}

TEST_CASE("ptxsim: a lane that is switched off does not fault") {
  CHECK(run({.body = "setp.lt.u32 %p1, %r0, 2; @%p1 st.global.b32 [%rd1], 8;", .threads = 32, .words = 3}) ==
        Words{8, 8, poison});
}

}  // namespace
}  // namespace ptxsim::test
