// Kernels for sm_90a, mostly through the wrappers of libcu++. ../peers_test.cpp has the loops that they must match.
#include <cuda.h>
#include <cuda_pipeline.h>

#include <cuda/ptx>

namespace ptx = cuda::ptx;

constexpr int stages = 3, tile_m = 128, tile_n = 16, chunks_per_row = 8;
constexpr int stage_chunks = (tile_m + tile_n) * chunks_per_row;

enum Producer { tma, async_copies, stores };

struct Ring {
  uint4 tiles[stages][stage_chunks];
  uint64_t full[stages];
  uint64_t empty[stages];
};

__device__ inline unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ inline void wait(uint64_t* mbarrier, unsigned parity) {
  while (!ptx::mbarrier_try_wait_parity(mbarrier, parity)) {
  }
}

// K-major, with the 128-byte swizzle.
__device__ inline uint64_t descriptor(const uint4* tile) {
  return uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | shared_address(tile) / 16;
}

#define ACCUMULATORS(d) "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])

// out = a b^T in f16, for 16 columns and `steps` times 64 of depth. A persistent block has one producer warpgroup and
// two consumers.
extern "C" __global__ void __launch_bounds__(384, 1)
    ring_matmul(Producer producer, const __grid_constant__ CUtensorMap a_map, const __grid_constant__ CUtensorMap b_map,
                const uint4* a, const uint4* b, int tiles, int steps, float* out) {
  extern __shared__ __align__(1024) Ring rings[];
  Ring& ring = rings[0];
  if (threadIdx.x < stages) {
    ptx::mbarrier_init(&ring.full[threadIdx.x], producer == tma ? 1 : 128);
    ptx::mbarrier_init(&ring.empty[threadIdx.x], 8);
    ptx::fence_mbarrier_init(ptx::sem_release, ptx::scope_cluster);
  }
  __syncthreads();
  cudaGridDependencySynchronize();
  unsigned turn = 0;
  if (threadIdx.x < 128) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (producer == tma && threadIdx.x != 0) return;
    for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
#pragma unroll 1
      for (int step = 0; step < steps; ++step, ++turn) {
        uint4* const stage = ring.tiles[turn % stages];
        uint64_t* const full = &ring.full[turn % stages];
        wait(&ring.empty[turn % stages], (turn / stages & 1) ^ 1);
        if (producer == tma) {
          ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, full, 16 * stage_chunks);
          ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, stage, &a_map, {64 * step, tile_m * tile},
                                    full);
          ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, stage + tile_m * chunks_per_row, &b_map,
                                    {64 * step, 0}, full);
          continue;
        }
#pragma unroll 1
        for (unsigned chunk = threadIdx.x; chunk < stage_chunks; chunk += 128) {
          const unsigned row = chunk / chunks_per_row, pitch = steps * chunks_per_row;
          const uint4* source = row < tile_m ? a + (tile * tile_m + row) * pitch : b + (row - tile_m) * pitch;
          source += step * chunks_per_row + chunk % chunks_per_row;
          if (producer == stores) {
            stage[chunk ^ row % 8] = *source;
          } else {
            __pipeline_memcpy_async(&stage[chunk ^ row % 8], source, 16);
          }
        }
        if (producer == stores) {
          ptx::mbarrier_arrive(full);
        } else {
          asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" : : "r"(shared_address(full)) : "memory");
        }
      }
    }
    return;
  }
  asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  const unsigned thread = threadIdx.x - 128;
  float d[8];
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step, ++turn) {
      const uint4* const stage = ring.tiles[turn % stages];
      wait(&ring.full[turn % stages], turn / stages & 1);
      if (producer != tma) ptx::fence_proxy_async(ptx::space_shared);
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
      for (int k = 0; k < 4; ++k) {
        asm volatile(
            "{ .reg .pred p; setp.ne.b32 p, %10, 0; wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 "
            "{%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, p, 1, 1, 0, 0; }"
            : ACCUMULATORS(d)
            : "l"(descriptor(stage + thread / 128 * 64 * chunks_per_row) + 2 * k),
              "l"(descriptor(stage + tile_m * chunks_per_row) + 2 * k), "r"(step + k));
      }
      asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
      if (step > 0 && thread % 32 == 0) ptx::mbarrier_arrive(&ring.empty[(turn - 1) % stages]);
    }
    asm volatile("wgmma.wait_group.sync.aligned 0;" : ACCUMULATORS(d) : : "memory");
    if (thread % 32 == 0) ptx::mbarrier_arrive(&ring.empty[(turn - 1) % stages]);
    float* const corner = out + (tile * tile_m + thread / 32 * 16 + thread % 32 / 4) * tile_n + thread % 4 * 2;
    for (int i = 0; i < 8; ++i) corner[i / 2 % 2 * 8 * tile_n + i / 4 * 8 + i % 2] = d[i];
  }
  cudaTriggerProgrammaticLaunchCompletion();
}
