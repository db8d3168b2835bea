// The checks of memory, barriers and limits. Each has a planted fault, and a near miss that must pass.
#include "harness.hpp"

namespace ptxsim::test {
namespace {

using Catch::Contains;

/// `body` has a gap. It is at fault with `flaw` there and correct with `cure`.
struct Plant {
  std::string_view body;
  std::string_view flaw;
  std::string_view cure;
  std::string message;
  unsigned threads = 64;
  unsigned blocks = 1;
};

/// Here %r2 is the address of the thread's word in `tile`, %r3 its block, and %p1 is true in thread 0 alone.
Outcome attempt_with(const Plant& plant, std::string_view filling) {
  const std::string body =
      "mul.lo.u32 %r2, %r0, 4; mov.u32 %r3, %ctaid.x; setp.eq.u32 %p1, %r0, 0; .shared .align 16 .b32 tile[128];" +
      fmt::format(fmt::runtime(plant.body), filling);
  return attempt({.body = body,
                  .globals = ".global .align 16 .b32 input[4] = {1, 2, 3, 4};",
                  .blocks = plant.blocks,
                  .threads = plant.threads,
                  .words = 128});
}

void check_plant(const Plant& plant) {
  INFO(plant.body << " with " << plant.flaw << " or " << plant.cure);
  CHECK_THAT(attempt_with(plant, plant.flaw).description,
             Contains("CUDA_ERROR_LAUNCH_FAILED: kernel k, block (") && Contains(plant.message));
  CHECK_THAT(attempt_with(plant, plant.cure).description, Contains("CUDA_SUCCESS"));
}

/// A kernel that reads the word at its argument.
class Reader {
 public:
  explicit Reader(std::string_view declarations = "") {
    const std::string body = fmt::format("{} ld.global.b32 %r1, [%rd0];", declarations);
    CUmodule module = nullptr;
    require_success(cuModuleLoadData(&module, Program{.body = body, .target = "sm_75"}.text().c_str()));
    require_success(cuModuleGetFunction(&kernel, module, "k"));
    require_success(cuMemAlloc_v2(&address, 4));
    require_success(cuMemsetD8_v2(address, 0, 4));
  }

  using Shape = std::array<unsigned, 3>;

  CUresult launch(Shape grid = {1, 1, 1}, Shape block = {1, 1, 1}, unsigned shared_bytes = 0) {
    std::array<void*, 1> arguments{&address};
    return cuLaunchKernel(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared_bytes, nullptr,
                          arguments.data(), nullptr);
  }

  CUfunction kernel = nullptr;
  CUdeviceptr address = 0;
};

TEST_CASE("ptxsim: a read of one unwritten byte is caught, in each space") {
  check_plant({"st.global.b16 [%rd1], 0; st.global.b8 [%rd1+3], 0; {} ld.global.b32 %r1, [%rd1];", "",
               "st.global.b8 [%rd1+2], 0;", "thread (0, 0, 0), line 10: the 4-byte global load at"});
  check_plant({"setp.ne.u32 %p2, %r0, {}; @%p2 st.shared.b32 [%r2], 0; bar.sync 0; ld.shared.b32 %r1, [%r2];", "37",
               "64", "thread (37, 0, 0), line 10: the 4-byte shared load at 0x94 reads unwritten memory at 0x94"});
  check_plant({".local .b32 l; @%p1 st.local.b32 [l], 0; {} ld.local.b32 %r1, [l];", "", "@%p1",
               "thread (1, 0, 0), line 10: the 4-byte local load at 0x0 reads unwritten"});
  check_plant({"{} red.global.add.u32 [%rd1], 1;", "", "st.global.b32 [%rd1], 0;", "reads unwritten"});
  check_plant(
      {"st.global.b32 [%rd0], 0; cp.async.cg.shared.global [tile], [%rd0], 16, {};", "5", "4", "reads unwritten", 1});
}

TEST_CASE("ptxsim: a block does not inherit what an earlier one wrote to shared memory") {
  check_plant({"setp.lt.u32 %p2, %r3, {}; @%p2 st.shared.b32 [tile], 0; ld.shared.b32 %r1, [tile];", "199", "200",
               "block (199, 0, 0)", 1, 200});
}

TEST_CASE("ptxsim: copies and fills write memory, and a copy on the device carries unwritten bytes along") {
  const ScopedContext context;
  Reader reader;
  const auto can_read = [&](CUdeviceptr word) {
    reader.address = word;
    return reader.launch() == CUDA_SUCCESS;
  };
  CUdeviceptr buffer = 0;
  require_success(cuMemAlloc_v2(&buffer, 16));
  require_success(cuMemsetD8_v2(buffer, 0xff, 3));
  CHECK_FALSE(can_read(buffer));
  require_success(cuMemcpyHtoD_v2(buffer + 3, "x", 1));
  CHECK(can_read(buffer));
  require_success(cuMemsetD8_v2(buffer + 12, 0, 4));
  require_success(cuMemcpyDtoD_v2(buffer + 8, buffer, 8));
  CHECK(can_read(buffer + 8));
  CHECK_FALSE(can_read(buffer + 12));
}

TEST_CASE("ptxsim: a race in shared memory names both accesses") {
  check_plant({"@%p1 st.shared.b32 [tile], 1; bar.warp.sync -1; {}\nld.shared.b32 %r1, [tile];", "", "bar.sync 0;",
               "thread (32, 0, 0), line 11: the 4-byte shared load at 0x0 races with the store of thread (0, 0, 0) at "
               "line 10"});
  check_plant({"st.shared.b32 [tile], {};", "%r0", "7",
               "thread (1, 0, 0), line 10: the 4-byte shared store at 0x0 races with the store of thread (0, 0, 0)"});
}

TEST_CASE("ptxsim: a store races with any other thread's load, not just the latest") {
  constexpr std::string_view body = R"(st.shared.b32 [tile], 1; bar.sync 0;
      ld.shared.b32 %r1, [tile]; {}
      setp.eq.u32 %p2, %r0, %r4; @%p2 st.shared.b32 [tile], 2;)";
  check_plant({body, "mov.b32 %r4, 31;", "mov.b32 %r4, 31; bar.warp.sync -1;", "races with the load of", 32});
  check_plant({body, "mov.b32 %r4, 63; bar.warp.sync -1;", "mov.b32 %r4, 63; bar.sync 0;",
               "thread (63, 0, 0), line 12: the 4-byte shared store at 0x0 races with the load of"});
}

TEST_CASE("ptxsim: a load is remembered however many follow it") {
  check_plant({R"(st.shared.b32 [%r2], 0; bar.sync 0; @%p1 ld.shared.b32 %r1, [tile+{}]; mov.b32 %r4, 0;
                again: ld.shared.b32 %r1, [%r2]; add.u32 %r4, %r4, 1; setp.lt.u32 %p2, %r4, 5000; @%p2 bra again;
                st.shared.b32 [%r2], 1;)",
               "4", "0", "races with the load of thread (0, 0, 0) at line 10", 2});
}

TEST_CASE("ptxsim: races are exact to the byte, whatever the widths") {
  check_plant({"@%p1 st.shared.b16 [tile+4], 0x101; @!%p1 st.shared.b8 [tile+{}], 2;", "5", "6", "races"});
  check_plant({"@%p1 st.shared.b8 [tile+{}], 1; @!%p1 st.shared.v4.b32 [tile], {{0, 0, 0, 0}};", "15", "16", "races"});
  check_plant({"@%p1 st.shared.b32 [tile], 0x04030201; @!%p1 st.shared.b8 [tile+2], {};", "1", "3", "races"});
}

TEST_CASE("ptxsim: storing the same value as another thread does not make the place one's own") {
  check_plant({"st.shared.b32 [tile], 7; {} @!%p1 st.shared.b32 [tile], 8;", "", "bar.sync 0;", "races", 2});
}

TEST_CASE("ptxsim: a synchronisation orders just the lanes or warps that take part") {
  constexpr std::string_view swap = "st.shared.b32 [%r2], 0; {} ld.shared.b32 %r1, [%r2];";
  check_plant({swap, "xor.b32 %r2, %r2, 4;", "xor.b32 %r2, %r2, 4; shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1;", "races"});
  check_plant({R"(st.shared.b32 [%r2], 0; setp.lt.u32 %p2, %r0, 16; selp.b32 %r4, 0xffff, 0xffff0000, %p2;
                  bar.warp.sync %r4; xor.b32 %r2, %r2, {}; ld.shared.b32 %r1, [%r2];)",
               "64", "32", "races", 32});
  check_plant({R"(st.shared.b32 [%r2], 0; shr.u32 %r4, %r0, 6;
                  bar.sync %r4, 64; xor.b32 %r2, %r2, {}; ld.shared.b32 %r1, [%r2];)",
               "256", "128", "races", 128});
}

TEST_CASE("ptxsim: atomics race with loads and stores, but not with each other") {
  check_plant({"@%p1 st.shared.b32 [tile], 0; {} red.shared.add.u32 [tile], 1;", "", "bar.sync 0;",
               "atomic at 0x0 races with the store"});
  check_plant({"st.shared.b32 [tile], 0; bar.sync 0; red.shared.add.u32 [tile], 1; {} ld.shared.b32 %r1, [tile];", "",
               "bar.sync 0;", "load at 0x0 races with the atomic"});
}

TEST_CASE("ptxsim: the destination of cp.async may not be touched until the wait for its group") {
  constexpr std::string_view two_groups = R"(cp.async.ca.shared.global [tile], [input], 4; cp.async.commit_group;
      cp.async.ca.shared.global [tile+4], [input], 4; cp.async.commit_group;
      cp.async.ca.shared.global [tile+8], [input], 4;
      {})";
  const auto check = [&](std::string_view flaw, std::string_view cure, int line) {
    check_plant({two_groups, flaw, cure,
                 fmt::format("comes before the wait for the cp.async of thread (0, 0, 0) at line {}", line), 1});
  };
  check("cp.async.wait_group 2; ld.shared.b32 %r1, [tile];", "cp.async.wait_group 1; ld.shared.b32 %r1, [tile];", 10);
  check("cp.async.wait_group 1; st.shared.b8 [tile+7], 0;", "cp.async.wait_group 1; st.shared.b8 [tile+3], 0;", 11);
  check("cp.async.wait_group 0; ld.shared.b32 %r1, [tile+8];", "cp.async.wait_all; ld.shared.b32 %r1, [tile+8];", 12);
  check("bar.sync 0; cp.async.ca.shared.global [tile], [input], 4;", "cp.async.ca.shared.global [tile+12], [input], 4;",
        10);
}

TEST_CASE("ptxsim: other threads need a barrier before a cp.async, and another after its wait") {
  check_plant({"@%p1 cp.async.cg.shared.global [tile], [input], 16; {} ld.shared.b32 %r1, [tile];",
               "bar.sync 0; cp.async.wait_all;", "cp.async.wait_all; bar.sync 0;",
               "races with the store of thread (0,"});
  check_plant({R"(st.shared.b32 [%r2], 0; bar.sync 0; ldmatrix.sync.aligned.m8n8.x1.shared.b16 {{%r1}}, [tile]; {}
                  setp.eq.u32 %p2, %r0, 40; @%p2 cp.async.cg.shared.global [tile], [input], 16;)",
               "", "bar.sync 0;", "races with the load"});
  check_plant({"and.b32 %r4, %r0, {}; mul.lo.u32 %r4, %r4, 4; cp.async.ca.shared.global [tile], [input], 4, %r4;", "1",
               "0", "comes before the wait"});
}

TEST_CASE("ptxsim: blocks race in global memory unless they use atomics or fences") {
  check_plant({"st.global.b32 [%rd1], {};", "%r3", "5", "races with the store of block (", 64, 40});

  // The last block's neighbour is block 0, so that the two accesses are far apart in time.
  constexpr std::string_view neighbours = R"(mov.u64 %rd2, input;
      setp.eq.u32 %p2, %r3, 0; setp.eq.u32 %p3, %r3, 999;
      {})";
  const auto check = [&](std::string_view flaw, std::string_view cure) {
    check_plant({neighbours, flaw, cure, ", 0, 0), thread (0, 0, 0) at line 12", 32, 1000});
  };
  check("@%p2 st.b8 [%rd2+3], 9; @%p3 ld.b32 %r1, [%rd2];", "@%p2 st.b8 [%rd2+4], 9; @%p3 ld.b32 %r1, [%rd2];");
  check("@%p2 ld.b32 %r1, [%rd2]; @%p3 st.b32 [%rd2], 9;", "@%p2 ld.b32 %r1, [%rd2]; @%p2 st.b32 [%rd2], 9;");
  check("@%p2 st.b32 [%rd2], 0; @%p3 red.add.u32 [%rd2], 1;", "red.add.u32 [%rd2], 1;");
  check("@%p2 st.b32 [%rd2], 0; @%p3 ld.b32 %r1, [%rd2];", R"(@%p2 st.b32 [%rd2], 0; membar.gl;
      @%p2 red.or.b32 [%rd2+4], 1; atom.or.b32 %r1, [%rd2+4], 0; setp.eq.u32 %p3, %r1, 3; membar.gl;
      @%p3 ld.b32 %r1, [%rd2];)");
}

TEST_CASE("ptxsim: the threads of an aligned barrier must all come to the same instruction") {
  check_plant({"@%p1 bra other; {0} 0; ret;\nother: {0} 0;", "bar.sync", "barrier.sync", "divergent barrier", 32});
  check_plant({"setp.lt.u32 %p2, %r0, 32; @%p2 bra other; {0}; ret;\nother: {0};", "barrier.sync.aligned 0",
               "bar.sync 1, 64",
               "thread (32, 0, 0), line 10: divergent barrier: thread (0, 0, 0) waits at another, at line 11"});
}

TEST_CASE("ptxsim: each side of a grid and a block has its limit") {
  const ScopedContext context;
  Reader reader;
  CHECK(reader.launch({1, 65535, 1}) == CUDA_SUCCESS);
  CHECK(reader.launch({1, 1, 65535}) == CUDA_SUCCESS);
  for (const Reader::Shape grid : {Reader::Shape{1U << 31, 1, 1}, {1, 65536, 1}, {1, 1, 65536}}) {
    CHECK_THAT(describe(reader.launch(grid)), Contains("INVALID_VALUE: kernel k: the grid"));
  }
  CHECK(reader.launch({1, 1, 1}, {1, 16, 64}) == CUDA_SUCCESS);
  for (const Reader::Shape block : {Reader::Shape{1, 17, 64}, {1, 1, 65}, {1, 1025, 1}}) {
    CHECK_THAT(describe(reader.launch({1, 1, 1}, block)), Contains("INVALID_VALUE: kernel k: the block"));
  }
}

TEST_CASE("ptxsim: shared memory past 48 KiB takes an opt-in, up to the architecture's limit") {
  const auto [name, kibibytes] =
      GENERATE(table<const char*, int>({{"sm_75", 64}, {"sm_80", 163}, {"sm_89", 99}, {"sm_90", 227}}));
  const ScopedSetting architecture("PTXSIM_ARCH", name);
  const ScopedContext context;
  Reader reader(".shared .b8 fixed[1024];");
  const auto launch = [&](unsigned bytes) { return reader.launch({1, 1, 1}, {1, 1, 1}, bytes); };
  const auto opt_in = [&](int bytes) {
    return cuFuncSetAttribute(reader.kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
  };
  CHECK(launch(47 * 1024) == CUDA_SUCCESS);
  CHECK_THAT(describe(launch(47 * 1024 + 1)), Contains("kernel k: dynamic shared memory"));
  const int most = (kibibytes - 1) * 1024;
  CHECK(opt_in(most + 1) == CUDA_ERROR_INVALID_VALUE);
  CHECK(opt_in(most) == CUDA_SUCCESS);
  CHECK(launch(most) == CUDA_SUCCESS);
  CHECK(launch(most + 1) == CUDA_ERROR_INVALID_VALUE);
  CHECK(attempt({.body = ".shared .b8 fixed[49152];", .target = name}).result == CUDA_SUCCESS);
  CHECK(attempt({.body = ".shared .b8 fixed[49153];", .target = name}).result == CUDA_ERROR_INVALID_PTX);
}

TEST_CASE("ptxsim: parameters have 4096 bytes, or 32764 from PTX 8.1 on") {
  const auto [version, limit] = GENERATE(table<std::string_view, int>({{"8.0", 4096}, {"8.1", 32764}}));
  const ScopedContext context;
  for (const int bytes : {limit, limit + 1}) {
    const std::string text =
        fmt::format(".version {}\n.target sm_80\n.address_size 64\n.entry k(.param .b8 p[{}]) {{}}", version, bytes);
    CUmodule module = nullptr;
    CHECK(cuModuleLoadData(&module, text.c_str()) == (bytes == limit ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX));
  }
}

TEST_CASE("ptxsim: a launch needs a current context and device pointers") {
  const ScopedContext context;
  Reader reader;
  require_success(cuCtxPopCurrent_v2(nullptr));
  CHECK_THAT(describe(reader.launch()), Contains("INVALID_CONTEXT: no context is current"));
  require_success(cuCtxPushCurrent_v2(context.get()));
  CHECK(reader.launch() == CUDA_SUCCESS);

  const std::uint32_t on_host = 0;
  reader.address = reinterpret_cast<std::uintptr_t>(&on_host);
  CHECK_THAT(describe(reader.launch()), Contains("thread (0, 0, 0), line 10") && Contains("is not in device memory"));
}

TEST_CASE("ptxsim: cp.async and ldmatrix keep to their bounds and alignment") {
  const auto [body, code] = GENERATE(table<std::string_view, CUresult>({
      {"cp.async.cg.shared.global [tile], [input], 16;", CUDA_SUCCESS},
      {"cp.async.cg.shared.global [tile+512], [input], 16, 0;", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"cp.async.cg.shared.global [tile], [input+16], 16, 1;", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"cp.async.cg.shared.global [tile+8], [input], 16;", CUDA_ERROR_MISALIGNED_ADDRESS},
      {"cp.async.ca.shared.global [tile], [input+4], 8, 4;", CUDA_ERROR_MISALIGNED_ADDRESS},
      {"cp.async.ca.shared.global [tile], [input], 8, 9;", CUDA_ERROR_ILLEGAL_INSTRUCTION},
      {"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [tile+512];", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [tile+8];", CUDA_ERROR_MISALIGNED_ADDRESS},
  }));
  INFO(body);
  CHECK(attempt_with({"{}", "", "", ""}, body).result == code);
}

TEST_CASE("ptxsim: PTXSIM_CHECKS=off leaves only the checks of addresses") {
  {
    const ScopedSetting checks("PTXSIM_CHECKS", "off");
    CHECK(run({.body = ".shared .b32 s; ld.shared.b32 %r1, [s]; st.global.b32 [%rd1], %r1;"}) == Words{0xffffffff});
    CHECK(attempt({.body = "st.global.b32 [%rd1+4], 0;"}).result == CUDA_ERROR_ILLEGAL_ADDRESS);
  }
  const ScopedSetting checks("PTXSIM_CHECKS", "some");
  CHECK_THAT(describe(cuInit(0)), Contains("PTXSIM_CHECKS is some, but must be on or off"));
}

}  // namespace
}  // namespace ptxsim::test
