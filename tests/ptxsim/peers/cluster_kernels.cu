// Kernels for thread block clusters, through cooperative groups. ../cluster_test.cpp has the loops that they must
// match.
#include <cooperative_groups.h>

namespace cg = cooperative_groups;

constexpr int threads = 64;

// Each block reads the vectors of all four, and must then stay until the others have read its own.
extern "C" __global__ void __cluster_dims__(4) pull_sums(const float4* x, float* sums) {
  __shared__ float4 mine[threads];
  const cg::cluster_group cluster = cg::this_cluster();
  const unsigned position = blockIdx.x * threads + threadIdx.x;
  mine[threadIdx.x] = x[position];
  cluster.sync();
  float sum = 0;
  for (unsigned rank = 0; rank < cluster.num_blocks(); ++rank) {
    const float4 other = cluster.map_shared_rank(mine, rank)[(threadIdx.x + cluster.block_rank()) % threads];
    sum += (rank + 1) * (other.x + other.y + other.z + other.w);
  }
  cluster.barrier_arrive();
  sums[position] = sum;
  cluster.barrier_wait();
}

// Each block of a 3x2 cluster hands its values to the next, and counts itself in the first.
extern "C" __global__ void __cluster_dims__(3, 2) push_around(const int* x, int* rotated, int* places) {
  __shared__ int inbox[threads];
  __shared__ int count;
  const cg::cluster_group cluster = cg::this_cluster();
  const unsigned block = blockIdx.y * gridDim.x + blockIdx.x;
  count = 0;
  cluster.sync();
  cluster.map_shared_rank(inbox, (cluster.block_rank() + 1) % 6)[threadIdx.x] = x[block * threads + threadIdx.x];
  atomicAdd(cluster.map_shared_rank(&count, 0), 1);
  cluster.sync();
  rotated[block * threads + threadIdx.x] = inbox[threadIdx.x];
  const dim3 within = cluster.block_index();
  const dim3 which = __clusterIdx();
  places[block] = count * 10000 + which.y * 1000 + which.x * 100 + within.y * 10 + within.x;
}
