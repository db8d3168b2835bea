// The checks of wgmma, TMA and mbarriers. Each has a planted fault, and a near miss that must pass.
#include "tensor_maps.hpp"

namespace ptxsim::test {
namespace {

using Catch::Contains;

/// `body` has a gap, written `?`. It is at fault with `flaw` there and correct with `cure`.
struct Plant {
  std::string_view body;
  std::string_view flaw;
  std::string_view cure;
  std::string message;
  std::string_view code = "LAUNCH_FAILED";
  unsigned threads = 256;
  std::string_view directives{};
};

/// Words in capitals stand for these. The map's box is the first 128 bytes of `tile`, as is all that WGMMA reads.
constexpr auto phrases = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"MULTIPLY", "FENCE WGMMA COMMIT"},
    {"FENCE", "wgmma.fence.sync.aligned;"},
    {"WGMMA", "wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%d0, %d1, %d2, %d3}, 0, 0, 1, 1, 1;"},
    {"COMMIT", "wgmma.commit_group.sync.aligned;"},
    {"WAIT", "wgmma.wait_group.sync.aligned"},
    {"FILLED", "@%first WRITE fence.proxy.async; bar.sync 0;"},
    {"WRITE", "st.shared.b32 [%word], 0;"},
    {"FETCH", "@%leader EXPECT 128; @%leader TMA_LOAD [tile], [%map, {0, 0}], [full];"},
    {"EXPECT", "mbarrier.arrive.expect_tx.shared.b64 _, [full],"},
    {"TMA_LOAD", "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"},
    {"TMA_STORE", "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group"},
    {"ARRIVE", "mbarrier.arrive.shared.b64 _,"},
    {"FULL", "{ .reg .pred p; spin: mbarrier.try_wait.parity.shared.b64 p, [full], %parity; @!p bra spin; }"},
    {"EMPTY", "{ .reg .pred p; spin: mbarrier.try_wait.parity.shared.b64 p, [empty], 0; @!p bra spin; }"},
});

void replace_all(std::string& text, std::string_view word, std::string_view meaning) {
  for (std::size_t at = 0; (at = text.find(word, at)) != std::string::npos; at += meaning.size()) {
    text.replace(at, word.size(), meaning);
  }
}

/// The body starts on line 10. %producer is true in the first warpgroup, %first in its first warp, %leader in thread 0,
/// and %lane0 in each warp's first lane. `full` expects one arrival, `empty` four and `many` 32.
std::string attempt_with(const Plant& plant, std::string_view filling, std::string_view target = "sm_90a") {
  std::string text = fmt::format(R"(.version 8.0 .target {} .address_size 64
      .entry k(.param .align 64 .b8 map[128], .param .u64 input) {} {{ .shared .align 1024 .b8 tile[256];
      .shared .b64 full; .shared .b64 empty; .shared .b64 many; .shared .b64 spare; .reg .b64 %map, %input, %rd;
      .reg .pred %producer, %first, %leader, %lane0, %p; .reg .b32 %r, %word, %parity, %d<8>, %a<4>;
      mov.b64 %map, map; cvta.param.u64 %map, %map; ld.param.u64 %input, [input]; mov.b32 %parity, 0;
      setp.lt.u32 %producer, %tid.x, 128; setp.lt.u32 %first, %tid.x, 32; setp.eq.u32 %leader, %tid.x, 0;
      setp.eq.u32 %lane0, %laneid, 0; mul.lo.u32 %word, %laneid, 4; @%leader mbarrier.init.shared.b64 [full], 1;
      @%leader mbarrier.init.shared.b64 [empty], 4; @%leader mbarrier.init.shared.b64 [many], 32; bar.sync 0;

      {} }})",
                                 target, plant.directives, plant.body);
  replace_all(text, "?", filling);
  for (const auto& [word, meaning] : phrases) replace_all(text, word, meaning);

  const ScopedHopper hopper;
  const DeviceVector input(Words(128));
  CUdeviceptr address = input.address();
  // The fifth row is past the allocation.
  CUtensorMap map = MapArguments{.address = address, .sizes = {32, 5}, .strides = {128}, .box = {32, 1}}.map();
  CUmodule module = nullptr;
  if (const CUresult result = cuModuleLoadData(&module, text.c_str()); result != CUDA_SUCCESS) return describe(result);
  CUfunction kernel = nullptr;
  require_success(cuModuleGetFunction(&kernel, module, "k"));
  std::array<void*, 2> arguments{&map, &address};
  return describe(cuLaunchKernel(kernel, 1, 1, 1, plant.threads, 1, 1, 0, nullptr, arguments.data(), nullptr));
}

void check_plant(const Plant& plant) {
  INFO(plant.body << " with " << plant.flaw << " or " << plant.cure);
  CHECK_THAT(attempt_with(plant, plant.flaw),
             Contains(fmt::format("CUDA_ERROR_{}: ", plant.code)) && Contains(plant.message));
  CHECK_THAT(attempt_with(plant, plant.cure), Contains("CUDA_SUCCESS"));
}

TEST_CASE("ptxsim: a wgmma needs a wgmma.fence first, and after its registers are written") {
  check_plant({"FILLED ? WGMMA", "", "FENCE", "line 10: a warp's first wgmma needs a wgmma.fence"});
  const std::string message = "line 11: the wgmma needs a wgmma.fence after the write of its register at line 10";
  check_plant({"FILLED MULTIPLY WAIT 0; add.f32 %d2, %d2, %d2; ?\nWGMMA", "", "FENCE", message});
  check_plant({"FILLED FENCE ? mov.b32 %d1, %r;\nWGMMA", "ld.shared.b32 %r, [tile];", "mov.b32 %r, 0;", message});
}

TEST_CASE("ptxsim: an accumulator may not be touched until the wait for its group") {
  const std::string message = "line 11: it touches an accumulator of the wgmma at line 10 before the wait";
  check_plant({"FILLED MULTIPLY ?\nadd.f32 %r, %d3, %d3;", "WAIT 1;", "COMMIT WAIT 1;", message});
  check_plant({"FILLED FENCE WGMMA ? WAIT 0;\nst.shared.b32 [tile+128], %d0;", "", "COMMIT", message});
  check_plant({"FILLED MULTIPLY\nmov.b32 ?, 0;", "%d0", "%d4", message});
  check_plant(
      {"FILLED MULTIPLY ? FENCE\nwgmma.mma_async.sync.aligned.m64n16k8.f32.tf32.tf32 "
       "{%d0, %d1, %d2, %d3, %d4, %d5, %d6, %d7}, 0, 0, 1, 1, 1;",
       "", "WAIT 0;", message});
}

TEST_CASE("ptxsim: a mov carries an accumulator that is in flight") {
  check_plant(
      {"FILLED MULTIPLY mov.b32 %d4, %d0; mov.b32 %d0, 0; mov.b32 %d5, %d4; mov.b32 %d0, %d5; WGMMA COMMIT ?"
       "add.f32 %r, %d5, %d5;",
       "WAIT 2;", "WAIT 1;", "it touches an accumulator"});
}

TEST_CASE("ptxsim: a register of A may be read while its wgmma is in flight, but not written") {
  check_plant(
      {"FILLED FENCE wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%d0, %d1, %d2, %d3}, "
       "{%a0, %a1, %a2, %a3}, 0, 1, 1, 1; COMMIT add.u32 ?, %a1, 1;",
       "%a1", "%r", "it touches a register of A"});
}

TEST_CASE("ptxsim: the async proxy reads a store only after a proxy fence, anywhere between the two") {
  const std::string message = "needs a fence.proxy.async after the store of thread (0, 0, 0) at line 10";
  for (const std::string_view cure : {"fence.proxy.async; bar.sync 0;", "bar.sync 0; fence.proxy.async.shared::cta;",
                                      "bar.sync 0; @%leader fence.proxy.async; bar.sync 0;"}) {
    check_plant({"@%first WRITE ? MULTIPLY", "bar.sync 0;", cure, message});
  }
  check_plant(
      {"? bar.sync 0; MULTIPLY", "fence.proxy.async; @%first WRITE", "@%first WRITE fence.proxy.async;", message});
  check_plant({"@%first WRITE @? fence.proxy.async; bar.sync 0; MULTIPLY", "!%first", "%first", message});
  check_plant({"@%first WRITE fence.proxy.async?; bar.sync 0; MULTIPLY", ".global", "", message});
  check_plant({"@%first WRITE ? bar.sync 0; @%leader TMA_STORE [%map, {0, 0}], [tile];", "", "fence.proxy.async;",
               "the TMA store's read of shared memory at 0x0 " + message});
  check_plant({R"(@%first cp.async.ca.shared.global [%word], [%input], 4;
                  @%first cp.async.mbarrier.arrive.noinc.shared.b64 [many]; @%producer ret;
                  spin: mbarrier.try_wait.parity.shared.b64 %p, [many], 0; @!%p bra spin; ? MULTIPLY)",
               "", "fence.proxy.async;", message});
}

TEST_CASE("ptxsim: a stage may not be read before the wait on its mbarrier") {
  const std::string message = "comes before the wait for the TMA load of thread (0, 0, 0) at line 10";
  check_plant({"FETCH ? MULTIPLY", "bar.sync 0;", "FULL", "the wgmma's read of shared memory at 0x0 " + message});
  check_plant({"FETCH @!%first bra read; FULL read: ? ld.shared.b32 %r, [tile+124];", "", "bar.sync 0;",
               "thread (32, 0, 0), line 10: the 4-byte shared load at 0x7c " + message});
  check_plant(
      {"@%leader EXPECT ?; @%leader TMA_LOAD [tile+128], [%map, {0, 0}], [full];"
       "@%leader TMA_LOAD [tile], [%map, {0, 0}], [full]; FULL MULTIPLY",
       "128", "256", message});
}

TEST_CASE("ptxsim: a stage may not be overwritten while a wgmma may still read it") {
  const std::string body = R"(@%producer bra produce;
      FULL MULTIPLY ? ret;
      produce: @!%leader ret; FETCH EMPTY )";
  const std::string_view release = "WAIT 0; @%lane0 ARRIVE [empty];";
  const std::string message = "comes before the wait for the wgmma of thread (128, 0, 0) at line 11";
  check_plant({body + "FETCH", "WAIT 1; @%lane0 ARRIVE [empty];", release,
               "the TMA load's write of shared memory at 0x0 " + message});
  check_plant(
      {body + "WRITE", "@%lane0 ARRIVE [empty]; WAIT 0;", release, "the 4-byte shared store at 0x0 " + message});
  check_plant({body + "cp.async.ca.shared.global [tile], [%input], 4;", "@%lane0 ARRIVE [empty];", release, message});
  check_plant({"FILLED MULTIPLY ? @%first WRITE", "bar.sync 0; WAIT 0;", "WAIT 0; bar.sync 0;",
               "comes before the wait for the wgmma of thread (32, 0, 0)"});
}

TEST_CASE("ptxsim: an arrival releases only what its own thread is ordered after") {
  check_plant({R"(@%producer bra produce;
                  FULL ld.shared.b32 %r, [%word]; ? @%lane0 ARRIVE [empty]; ret;
                  produce: @!%leader ret; FETCH EMPTY FETCH)",
               "", "bar.warp.sync -1;", "the TMA load's write of shared memory at 0x0 races with the load of"});
  check_plant({"@%first WRITE ? @%leader ARRIVE [full]; @%producer ret; FULL fence.proxy.async; MULTIPLY", "",
               "bar.warp.sync -1;", "races with the store of thread (1, 0, 0)"});
  check_plant({R"(@%first cp.async.ca.shared.global [%word], [%input], 4; @%first ? [many]; @%producer ret;
                  spin: mbarrier.try_wait.parity.shared.b64 %p, [many], 0; @!%p bra spin; fence.proxy.async; MULTIPLY)",
               "ARRIVE", "cp.async.mbarrier.arrive.noinc.shared.b64", "comes before the wait for the cp.async"});
  check_plant({"? @!%first bar.sync 1, 256; @!%first ld.shared.b32 %r, [%word];",
               "@%first bar.arrive 1, 256; @%first WRITE", "@%first WRITE @%first bar.arrive 1, 256;", "races"});
}

TEST_CASE("ptxsim: the source of a TMA store may not be overwritten until its thread has waited") {
  constexpr std::string_view body = "FILLED @%leader TMA_STORE [%map, {0, 0}], [tile]; ? bar.sync 0; @%first WRITE";
  for (const std::string_view flaw :
       {"cp.async.bulk.wait_group.read 0;", "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 1;",
        "cp.async.bulk.commit_group; @!%leader cp.async.bulk.wait_group.read 0;"}) {
    check_plant({body, flaw, "cp.async.bulk.commit_group; @%leader cp.async.bulk.wait_group.read 0;",
                 "comes before the wait for the TMA store of thread (0, 0, 0)"});
  }
}

TEST_CASE("ptxsim: a wgmma reads only shared memory that exists and has been written") {
  check_plant({"setp.lt.u32 %p, %tid.x, ?; @%p WRITE fence.proxy.async; bar.sync 0; MULTIPLY", "31", "32",
               "the wgmma's read of shared memory at 0x70 reads unwritten memory"});
  check_plant({"FILLED FENCE wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%d0, %d1, %d2, %d3}, 0, ?, 1, 1, 1;",
               "11", "0", "at 0x120 is outside the 288 bytes", "ILLEGAL_ADDRESS"});
  check_plant({"FILLED @? ret; MULTIPLY", "%producer", "!%producer", "all four warps", "ILLEGAL_INSTRUCTION", 224});
}

TEST_CASE("ptxsim: a deadlock names each wait and what its mbarrier lacks") {
  check_plant({"@%leader EXPECT ?; @%leader TMA_LOAD [tile], [%map, {0, 0}], [full]; FULL", "144", "128",
               "deadlock: it waits for phase 0 of the mbarrier at 0x100 (pending: 0 of 1 arrivals, 16 bytes)"});
  check_plant({R"(@%producer bra produce;
                  FULL @%lane0 ARRIVE [empty]; ret;
                  produce: @!%leader ret; ?)",
               "EMPTY FETCH", "FETCH EMPTY",
               "line 12: deadlock: it waits for phase 0 of the mbarrier at 0x108 (pending: 4 of 4 arrivals, 0 bytes); "
               "thread (128, 0, 0) at line 11 waits for phase 0 of the mbarrier at 0x100"});
  check_plant({"mov.b32 %parity, ?; FULL", "0", "1", "deadlock"});
  check_plant({"@%first bar.arrive 1, ?; @!%producer bar.sync 1, ?;", "192", "160", "threads that never arrive"});
}

TEST_CASE("ptxsim: setmaxnreg.inc cannot take more registers than the block started with") {
  for (const std::string_view directives : {".maxntid 384 .minnctapersm 1", ".maxnreg 168"}) {
    check_plant({"@%producer setmaxnreg.dec.sync.aligned.u32 ?; @!%producer setmaxnreg.inc.sync.aligned.u32 240;", "32",
                 "24", "deadlock: it waits for registers", "LAUNCH_FAILED", 384, directives});
  }
}

TEST_CASE("ptxsim: an mbarrier must be initialised before its use, and takes no more arrivals than it expects") {
  check_plant({"@%leader mbarrier.init.shared.b64 [spare], 256; ? ARRIVE [spare];", "bar.warp.sync -1;", "bar.sync 0;",
               "races with the store of thread (0, 0, 0)"});
  check_plant({"@%leader ?; @%leader ARRIVE [full];", "mbarrier.inval.shared.b64 [full]",
               "mbarrier.inval.shared.b64 [empty]", "holds no initialised mbarrier", "ILLEGAL_INSTRUCTION"});
  check_plant(
      {"@%leader mbarrier.init.shared.b64 [spare], ?;", "0x100000", "0xfffff", "arrival count", "ILLEGAL_INSTRUCTION"});
  check_plant(
      {"@%leader EXPECT ?; @%leader ARRIVE [full];", "16", "0", "pending arrivals is -1", "ILLEGAL_INSTRUCTION"});
}

TEST_CASE("ptxsim: TMA refuses a bad tensor map, box or coordinate") {
  constexpr std::string_view at = "@%leader TMA_LOAD [tile], [%map, {?}], [full];";
  check_plant({at, "0, 4", "0, 5", "thread (0, 0, 0), line 10: the 16-byte global load at", "ILLEGAL_ADDRESS"});
  check_plant({at, "2, 0", "4, 0", "the inner coordinate 2 is not a multiple of 16 bytes", "ILLEGAL_INSTRUCTION"});
  constexpr std::string_view into = "@%leader TMA_LOAD [tile+?], [%map, {0, 0}], [full];";
  check_plant({into, "64", "128", "is not a multiple of 128", "MISALIGNED_ADDRESS"});
  check_plant({into, "256", "128", "is outside the 288 bytes", "ILLEGAL_ADDRESS"});
  constexpr std::string_view from = "mov.b64 %rd, map; @%leader TMA_LOAD [tile], [?, {0, 0}], [full];";
  check_plant({from, "%input", "%map", "is not a tensor map", "ILLEGAL_INSTRUCTION"});
  check_plant({from, "%map+16", "map", "is not aligned to 64 bytes", "MISALIGNED_ADDRESS"});
  check_plant({from, "%rd", "%map", "is not in device memory", "ILLEGAL_ADDRESS"});
  check_plant({"FILLED @%leader ?, [tile];", "cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%map, {0}]",
               "TMA_STORE [%map, {0, 0}]", "the tensor map is for .2d.tile", "ILLEGAL_INSTRUCTION"});
  check_plant({"FILLED @%leader TMA_STORE [%map, {?, 0}], [tile];", "-4", "4", "negative", "ILLEGAL_INSTRUCTION"});
}

TEST_CASE("ptxsim: Hopper's instructions need their target") {
  const auto check = [](std::string_view body, std::string_view too_old, std::string_view oldest) {
    const Plant plant{body, "", "", ""};
    CHECK_THAT(attempt_with(plant, "", too_old),
               Contains("INVALID_PTX") && Contains(fmt::format("needs .target {}", oldest)));
    CHECK_THAT(attempt_with(plant, "", oldest), Contains("CUDA_SUCCESS"));
  };
  check("FENCE", "sm_90", "sm_90a");
  check("setmaxnreg.dec.sync.aligned.u32 40;", "sm_90", "sm_90a");
  for (const std::string_view body :
       {"FETCH FULL", "griddepcontrol.wait;", "elect.sync _|%p, -1;", "fence.proxy.async;"}) {
    check(body, "sm_89", "sm_90");
  }
}

}  // namespace
}  // namespace ptxsim::test
