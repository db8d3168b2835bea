// mbarriers and the other ways in which warps wait for one another, against values worked out from the PTX ISA.
#include "forms.hpp"
#include "tensor_maps.hpp"

namespace ptxsim::test {
namespace {

/// Here `m` is an mbarrier's place, `cell` a word of shared memory, and %p1 is true in the first warp.
Words run_recorded(std::string_view body, unsigned threads = 1, std::string_view directives = "") {
  const ScopedHopper hopper;
  const FormRecorder recorder;
  return run({.body = fmt::format(".shared .b64 m; .shared .b32 cell; setp.lt.u32 %p1, %r0, 32; {}", body),
              .globals = ".global .b32 input = 7;",
              .directives = directives,
              .target = "sm_90a",
              .version = "8.0",
              .threads = threads,
              .is_zeroed = true});
}

TEST_CASE("ptxsim: an mbarrier's phase completes when no arrivals and no bytes are pending") {
  const std::string_view space = GENERATE(".shared", ".shared::cta", "");
  const auto [operations, phase] = GENERATE(table<std::string_view, unsigned>({
      {"", 0},
      {"mbarrier.arrive{0}.b64 _, [m];", 0},
      {"mbarrier.arrive{0}.b64 _, [m]; mbarrier.arrive.release.cta{0}.b64 _, [m];", 1},
      {"mbarrier.arrive{0}.b64 _, [m], 2; mbarrier.arrive{0}.b64 _, [m];", 1},
      {"mbarrier.arrive{0}.b64 _, [m], 2; mbarrier.arrive{0}.b64 _, [m], 2;", 0},
      {"mbarrier.arrive{0}.b64 _, [m]; mbarrier.arrive.expect_tx{0}.b64 _, [m], 0;", 1},
      {"mbarrier.arrive{0}.b64 _, [m]; mbarrier.arrive.expect_tx.release.cta{0}.b64 _, [m], 16;", 0},
      {"mbarrier.expect_tx{0}.b64 [m], 16; mbarrier.arrive{0}.b64 _, [m], 2;", 0},
      {"mbarrier.expect_tx.relaxed.cta{0}.b64 [m], 0; mbarrier.arrive{0}.b64 _, [m], 2;", 1},
      {"mbarrier.arrive{0}.b64 _, [m]; cp.async.mbarrier.arrive.noinc{0}.b64 [m];", 1},
      {"mbarrier.arrive{0}.b64 _, [m]; cp.async.mbarrier.arrive{0}.b64 [m];", 0},
      {"mbarrier.inval{0}.b64 [m]; mbarrier.init{0}.b64 [m], 1; mbarrier.arrive{0}.b64 _, [m];", 1},
  }));
  const std::string body =
      "mbarrier.init{0}.b64 [m], 2; fence.mbarrier_init.release.cluster;" + std::string(operations) + R"(
      mbarrier.try_wait.parity{0}.b64 %p2, [m], 0; @%p2 red.global.or.b32 [%rd1], 1;
      mbarrier.try_wait.parity.acquire.cta{0}.b64 %p2, [m], 1, 1000; @%p2 red.global.or.b32 [%rd1], 2;
      mbarrier.test_wait.parity{0}.b64 %p2, [m], 0; @%p2 red.global.or.b32 [%rd1], 4;)";
  INFO(operations);
  CHECK(run_recorded(fmt::format(fmt::runtime(body), space)) == Words{phase == 1 ? 5U : 2U});
}

TEST_CASE("ptxsim: the state that an arrival returns names its phase") {
  CHECK(run_recorded(R"(mbarrier.init.shared.b64 [m], 2; mbarrier.arrive.shared.b64 %rd2, [m];
      mbarrier.try_wait.shared.b64 %p2, [m], %rd2; @%p2 red.global.or.b32 [%rd1], 1;
      mbarrier.arrive.shared.b64 %rd2, [m];
      mbarrier.test_wait.shared.b64 %p2, [m], %rd2; @%p2 red.global.or.b32 [%rd1], 2;)") == Words{2});
}

TEST_CASE("ptxsim: a thread that spins on an mbarrier lets a later warp, or lane, complete it") {
  const unsigned threads = GENERATE(2, 64);
  const std::string_view hand_over =
      GENERATE("st.shared.b32 [cell], 7; mbarrier.arrive.shared.b64 _, [m];",
               "cp.async.ca.shared.global [cell], [input], 4; cp.async.mbarrier.arrive.noinc.shared.b64 [m];");
  CHECK(run_recorded(fmt::format(R"(setp.ne.u32 %p2, %r0, {}; @!%p2 mbarrier.init.shared.b64 [m], 1; bar.sync 0;
      @%p2 bra wait; {} wait:
      {{ .reg .pred p; spin: mbarrier.try_wait.parity.shared.b64 p, [m], 0; @!p bra spin; }}
      {{ .reg .pred p; spin: mbarrier.try_wait.parity.shared.b64 p, [m], 0; @!p bra.uni spin; }}
      ld.shared.b32 %r1, [cell]; st.global.b32 [%rd1], %r1;)",
                                 threads - 1, hand_over),
                     threads) == Words(threads, 7));
}

TEST_CASE("ptxsim: bar.arrive counts towards a barrier without waiting at it") {
  const std::string_view arrive = GENERATE("bar.arrive", "barrier.arrive", "barrier.arrive.aligned", "bar.cta.arrive",
                                           "barrier.cta.arrive", "barrier.cta.arrive.aligned");
  // If the second warp waited at barrier 1, the first could never leave barrier 2.
  CHECK(run_recorded(fmt::format(R"(@!%p1 st.shared.b32 [cell], 7; @!%p1 {0} 1, 64; @!%p1 {0} 2, 64;
      @%p1 bar.sync 2, 64; @%p1 bar.sync 1, 64; ld.shared.b32 %r1, [cell]; st.global.b32 [%rd1], %r1;)",
                                 arrive),
                     64) == Words(64, 7));
}

TEST_CASE("ptxsim: elect.sync picks one lane of the member mask, and tells all which") {
  CHECK(run_recorded(R"(setp.lt.u32 %p2, %r0, 2; @%p2 ret; elect.sync %r1|%p2, 0x1c; elect.sync _|%p3, 0x1c;
      @%p2 add.u32 %r1, %r1, 10; @%p3 add.u32 %r1, %r1, 100; st.global.b32 [%rd1], %r1;)",
                     5) == Words{0, 0, 112, 2, 2});
}

TEST_CASE("ptxsim: prefetches and the hints of a dependent launch change nothing, and never fault") {
  CHECK(run_recorded(R"(st.global.b32 [%rd1], 7; griddepcontrol.launch_dependents; griddepcontrol.wait;
      prefetch.global.L2 [%rd1]; prefetch.global.L2 [%rd1+4096]; prefetch.L2 [%rd1]; prefetch.global.L1 [%rd1];
      prefetch.global.L2::evict_last [%rd1]; fence.proxy.async.global;)") == Words{7});
}

TEST_CASE("ptxsim: setmaxnreg.inc waits for the registers that a later warpgroup gives up") {
  CHECK(run_recorded(R"(setp.lt.u32 %p2, %r0, 128; @%p2 setmaxnreg.inc.sync.aligned.u32 232;
      @!%p2 red.global.add.u32 [%rd0+1020], 1; @!%p2 setmaxnreg.dec.sync.aligned.u32 24;
      setp.eq.u32 %p2, %r0, 0; @%p2 atom.global.add.u32 %r1, [%rd0+1020], 0; @%p2 st.global.b32 [%rd0], %r1;)",
                     256, ".maxnreg 128")[0] == 128);
}

}  // namespace
}  // namespace ptxsim::test
