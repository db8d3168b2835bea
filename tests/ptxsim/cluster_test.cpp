// Thread block clusters: nvcc's PTX against plain loops, each form of access, and a planted fault for each check.
#include <numeric>

#include "forms.hpp"
#include "tensor_maps.hpp"

namespace ptxsim::test {
namespace {

using Catch::Contains;

CheckedModule nvcc_kernels() { return CheckedModule(read_text(PEERS_FOLDER "/nvcc_cluster.ptx")); }

/// Two clusters of two blocks of 64 threads. %rank is the block's and %other its peer's. %own is the shared address of
/// the thread's 16 bytes, %far that of the same bytes in the peer, and %out the address of 16 bytes of the buffer.
Outcome attempt_in_clusters(std::string body, std::string_view directives = ".reqnctapercluster 2") {
  for (const auto& [word, meaning] : {std::pair<std::string_view, std::string_view>{"SYNC", "ARRIVE WAIT"},
                                      {"ARRIVE", "barrier.cluster.arrive;"},
                                      {"WAIT", "barrier.cluster.wait;"}}) {
    for (std::size_t at = 0; (at = body.find(word)) != std::string::npos;) body.replace(at, word.size(), meaning);
  }
  const ScopedSetting architecture("PTXSIM_ARCH", "sm_90");
  body =
      ".reg .b32 %rank, %other, %own, %far; .reg .b64 %out; .reg .pred %first, %second; "
      "mov.u32 %rank, %cluster_ctarank; xor.b32 %other, %rank, 1; setp.eq.u32 %first|%second, %rank, 0; "
      "mov.u32 %own, tile; mad.lo.u32 %own, %r0, 16, %own; mapa.shared::cluster.u32 %far, %own, %other; "
      "mad.lo.u32 %r1, %ctaid.x, 64, %r0; mad.wide.u32 %out, %r1, 16, %rd0; " +
      body;
  return attempt({.body = body,
                  .globals = ".shared .align 16 .b8 tile[1024];",
                  .directives = directives,
                  .target = "sm_90",
                  .version = "8.0",
                  .blocks = 4,
                  .threads = 64,
                  .words = 1024,
                  .is_zeroed = true});
}

/// `body` has a gap, written `?`. It is at fault with `flaw` there and correct with `cure`.
void check_plant(std::string_view body, std::string_view flaw, std::string_view cure, const std::string& message) {
  const auto filled = [&](std::string_view filling) { return std::string(body).replace(body.find('?'), 1, filling); };
  INFO(body);
  CHECK_THAT(attempt_in_clusters(filled(flaw)).description, Contains(message));
  CHECK_THAT(attempt_in_clusters(filled(cure)).description, Contains("CUDA_SUCCESS"));
}

TEST_CASE("ptxsim runs nvcc's loads from the other blocks of a cluster") {
  const ScopedHopper hopper;
  std::vector<float> x(8 * 64 * 4), sums(8 * 64), expected(8 * 64);
  std::iota(x.begin(), x.end(), 0.0F);
  nvcc_kernels().launch("pull_sums", {8, 1}, {64, 1}, 0, x, sums);
  for (int position = 0; position < 8 * 64; ++position) {
    const int block = position / 64;
    for (int rank = 0; rank < 4; ++rank) {
      const float* vector = &x[4 * ((block / 4 * 4 + rank) * 64 + (position + block % 4) % 64)];
      expected[position] += static_cast<float>(rank + 1) * std::accumulate(vector, vector + 4, 0.0F);
    }
  }
  CHECK(sums == expected);
}

TEST_CASE("ptxsim runs nvcc's stores and atomics in a cluster of two dimensions") {
  const ScopedHopper hopper;
  std::vector<int> x(24 * 64), rotated(24 * 64), places(24);
  std::iota(x.begin(), x.end(), 0);
  nvcc_kernels().launch("push_around", {6, 4}, {64, 1}, 0, x, rotated, places);
  for (int block = 0; block < 24; ++block) {
    const int column = block % 6, row = block / 6, rank = row % 2 * 3 + column % 3, sender = (rank + 5) % 6;
    CHECK(rotated[block * 64 + 9] == ((row / 2 * 2 + sender / 3) * 6 + column / 3 * 3 + sender % 3) * 64 + 9);
    CHECK(places[block] ==
          (rank == 0 ? 6 * 64 : 0) * 10000 + row / 2 * 1000 + column / 3 * 100 + row % 2 * 10 + column % 3);
  }
}

TEST_CASE("each width of .shared::cluster reaches the block that mapa names") {
  const auto [type, registers, words] = GENERATE(table<std::string, std::string, unsigned>({
      {"b32", "%r4", 1},
      {"v2.b32", "{%r4, %r5}", 2},
      {"v4.b32", "{%r4, %r5, %r6, %r7}", 4},
      {"b64", "%rd4", 2},
      {"v2.b64", "{%rd4, %rd5}", 4},
  }));
  const std::string moves = GENERATE(
      "barrier.cluster.arrive.relaxed; WAIT st.shared::cluster.{0} [%far], {1}; SYNC ld.shared.{0} {1}, [%own];",
      "st.shared.{0} [%own], {1}; SYNC ld.shared::cluster.{0} {1}, [%far]; SYNC");
  const FormRecorder recorder;
  const Outcome outcome = attempt_in_clusters(
      "shl.b32 %r4, %r1, 2; add.u32 %r5, %r4, 1; add.u32 %r6, %r4, 2; add.u32 %r7, %r4, 3; "
      "mov.b64 %rd4, {%r4, %r5}; mov.b64 %rd5, {%r6, %r7};" +
      fmt::format(fmt::runtime(moves + "st.global.{0} [%out], {1};"), type, registers));
  INFO(outcome.description);
  Words expected(1024);
  for (unsigned word = 0; word < 1024; ++word) expected[word] = word % 4 < words ? word ^ 256 : 0;
  CHECK(outcome.words == expected);
}

TEST_CASE("a block's shared memory is out of reach before it starts and after it exits") {
  check_plant("? st.shared::cluster.b32 [%far], 1; SYNC", "", "SYNC", "block (1, 0, 0), which may not have started");
  check_plant("ARRIVE ? st.shared::cluster.b32 [%far], 1; SYNC", "", "WAIT", "may not have started");
  check_plant("st.shared.b32 [%own], 1; SYNC @%second ld.shared::cluster.b32 %r2, [%far]; ?", "", "SYNC",
              "block (0, 0, 0), which has exited");
  check_plant("st.shared.b32 [%own], 1; SYNC @%first ld.shared::cluster.b32 %r2, [%far]; ARRIVE ?", "@%first WAIT",
              "@%second WAIT", "block (1, 0, 0) exits without waiting for this access");
}

TEST_CASE("only a releasing arrival and a wait order the blocks of a cluster") {
  const std::string race = "races with the ";
  check_plant("SYNC @%first st.shared::cluster.b32 [%far], 1; ? @%second ld.shared.b32 %r2, [%own]; SYNC",
              "bar.sync 0;", "SYNC", race + "store of block (0, 0, 0), thread (0, 0, 0)");
  check_plant("st.shared.b32 [%own], 1; ? WAIT ld.shared::cluster.b32 %r2, [%far]; SYNC",
              "barrier.cluster.arrive.relaxed;", "barrier.cluster.arrive.release.aligned;", race + "store of block");
  check_plant(
      "st.shared.b32 [%own], 1; SYNC @%first ld.shared::cluster.b32 %r2, [%far]; ARRIVE "
      "@%second st.shared.b32 [%own+?], 2; WAIT",
      "0", "4", race + "load of block");
  check_plant("SYNC mapa.shared::cluster.u32 %r2, %own, 0; st.shared::cluster.b32 [%r2], ?; SYNC", "%rank", "7",
              race + "store of block");
  check_plant("SYNC mapa.shared::cluster.u32 %r2, 0, %other; st.shared::cluster.b32 [%r2], ?; SYNC", "%tid.x", "7",
              race + "store of block");
  // Its own threads too.
  check_plant("st.shared.b32 [%own], 1; ARRIVE ? setp.gt.u32 %p1, %r0, 31; @%p1 ld.shared.b32 %r2, [tile];", "", "WAIT",
              race + "store of thread");
}

TEST_CASE("a peer's memory has its bounds and its unwritten bytes") {
  check_plant("st.shared.b32 [%own], 1; SYNC ld.shared::cluster.b32 %r2, [%far+?]; SYNC", "4", "0",
              "reads unwritten memory");
  check_plant("SYNC st.shared::cluster.b32 [%far+?], 1; SYNC", "16", "12", "is outside the 1024 bytes");
  check_plant("SYNC st.?.b32 [%far], 1; SYNC", "shared", "shared::cluster", "ILLEGAL_ADDRESS");
  check_plant("mapa.shared::cluster.u32 %r2, %own, ?;", "2", "1", "a cluster of 2 has no rank 2");
}

TEST_CASE("every live thread of a cluster arrives and waits in turn") {
  check_plant("ARRIVE ? ARRIVE", "", "WAIT", "twice without a wait");
  check_plant("@%first ARRIVE @%second ? WAIT", "WAIT", "exit;", "threads of its cluster that never arrive");
}

TEST_CASE("a cluster has at most eight blocks, divides its grid, and needs sm_90") {
  CHECK(attempt_in_clusters("", ".explicitcluster .reqnctapercluster 3").result == CUDA_ERROR_INVALID_CLUSTER_SIZE);
  const ScopedSetting architecture("PTXSIM_ARCH", "sm_90");
  CHECK(attempt({.body = "", .directives = ".reqnctapercluster 16", .target = "sm_90", .blocks = 16}).result ==
        CUDA_ERROR_INVALID_CLUSTER_SIZE);
  CHECK_THAT(attempt({.body = "", .directives = ".reqnctapercluster 2", .blocks = 2}).description,
             Contains("clusters need .target sm_90"));
}

}  // namespace
}  // namespace ptxsim::test
