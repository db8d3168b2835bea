// Kernels whose PTX, as nvcc writes it, checks the simulator. ../peers_test.cpp has the loops that they must match.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

constexpr unsigned all_lanes = 0xffffffff;

__device__ inline int thread_in_grid() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Shuffles within each warp, dynamic shared memory between the warps, and an atomic between the blocks.
extern "C" __global__ void __launch_bounds__(256, 2) sum(const float* __restrict__ x, int count, float* total) {
  extern __shared__ float warp_sums[];
  float value = 0;
#pragma unroll 1
  for (int i = thread_in_grid(); i < count; i += gridDim.x * blockDim.x) value += x[i];
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(all_lanes, value, distance);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  value = threadIdx.x < blockDim.x / 32 ? warp_sums[threadIdx.x] : 0;
  for (int distance = 4; distance > 0; distance /= 2) value += __shfl_xor_sync(all_lanes, value, distance);
  if (threadIdx.x == 0) atomicAdd(total, value);
}

// A tree in static shared memory, with a barrier inside a loop.
extern "C" __global__ void block_maximum(const double* x, double* maxima) {
  __shared__ double tree[128];
  tree[threadIdx.x] = x[thread_in_grid()];
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) tree[threadIdx.x] = fmax(tree[threadIdx.x], tree[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) maxima[blockIdx.x] = tree[0];
}

// Running sums within groups of 16 lanes, and each group's total from its last lane.
extern "C" __global__ void scan(const long long* x, long long* sums, long long* totals) {
  long long value = x[threadIdx.x];
  for (unsigned distance = 1; distance < 16; distance *= 2) {
    const long long before = __shfl_up_sync(all_lanes, value, distance, 16);
    if (threadIdx.x % 16 >= distance) value += before;
  }
  sums[threadIdx.x] = value;
  totals[threadIdx.x] = __shfl_sync(all_lanes, value, 15, 16);
}

// The lanes of a warp pass values round through shared memory, with no barrier for the block.
extern "C" __global__ void rotate(int* x, int turns) {
  __shared__ int ring[64];
  int value = x[threadIdx.x];
#pragma unroll 1
  for (int turn = 0; turn < turns; ++turn) {
    ring[threadIdx.x] = value;
    __syncwarp();
    value = ring[threadIdx.x / 32 * 32 + (threadIdx.x + 1) % 32];
    __syncwarp();
  }
  x[threadIdx.x] = value;
}

// For each positive element: its rank among its warp's, whether all of those are odd, and whether any is above 90.
extern "C" __global__ void votes(const int* x, int* out) {
  const int value = x[threadIdx.x];
  const unsigned positive = __ballot_sync(all_lanes, value > 0);
  if (value <= 0) return;
  out[3 * threadIdx.x] = __popc(positive & ((1U << threadIdx.x % 32) - 1));
  out[3 * threadIdx.x + 1] = __all_sync(positive, value & 1);
  out[3 * threadIdx.x + 2] = __any_sync(positive, value > 90);
}

// A histogram through shared memory. `summary` has the minimum, the maximum, the xor and a wrapping product.
extern "C" __global__ void atomics(const int* x, unsigned long long* histogram, int* summary) {
  __shared__ unsigned bins[16];
  if (threadIdx.x < 16) bins[threadIdx.x] = 0;
  __syncthreads();
  const int value = x[thread_in_grid()];
  atomicAdd(&bins[value & 15], 1);
  atomicMin(&summary[0], value);
  atomicMax(&summary[1], value);
  atomicXor(&summary[2], value);
  for (int expected = 1, seen; (seen = atomicCAS(&summary[3], expected, expected * (value | 1U))) != expected;) {
    expected = seen;
  }
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&histogram[threadIdx.x], bins[threadIdx.x]);
}

// Each lane leaves the loop at its own time, and the warp must be whole again for the shuffle.
extern "C" __global__ void collatz(int* neighbours_steps) {
  int steps = 0;
  for (unsigned value = threadIdx.x + 1; value != 1; ++steps) {
    if (value % 2 == 0) {
      value /= 2;
      continue;
    }
    if (steps > 100) break;
    value = 3 * value + 1;
  }
  neighbours_steps[threadIdx.x] = __shfl_xor_sync(all_lanes, steps, 1);
}

// Division by a variable, and by constants, which becomes multiplication.
extern "C" __global__ void divide(const long long* x, const int* y, long long* out) {
  const long long wide = x[threadIdx.x];
  const int narrow = static_cast<int>(wide);
  const int divisor = y[threadIdx.x];
  out += 8 * threadIdx.x;
  out[0] = wide / divisor;
  out[1] = static_cast<unsigned long long>(wide) % divisor;
  out[2] = wide / 1000003;
  out[3] = static_cast<unsigned long long>(wide) % 63;
  out[4] = narrow / divisor;
  out[5] = static_cast<unsigned>(narrow) % divisor;
  out[6] = narrow % 7;
  out[7] = static_cast<unsigned short>(narrow) / 9 + static_cast<signed char>(narrow >> 8);
}

// A transposition on a two-dimensional grid, which finds its row and column by dividing a large index.
extern "C" __global__ void transpose(const short* x, short* out, long long rows, long long columns, long long far_row) {
  const long long row = static_cast<long long>(blockIdx.y) * blockDim.y + threadIdx.y;
  const long long column = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  const long long index = (far_row + row) * columns + column;
  if (row >= rows || column >= columns) return;
  out[index % columns * rows + index / columns - far_row] = x[row * columns + column];
}

template <class Pair>
__device__ void pair_math(Pair a, Pair b, Pair rounded, float2 widened, Pair* out, float2* floats) {
  out += 6 * threadIdx.x;
  out[0] = __hadd2(a, b);
  out[1] = __hfma2(a, b, __hneg2(a));
  out[2] = __hmax2(__habs2(a), __lowhigh2highlow(b));
  out[3] = Pair(__hmul(a.x, b.y), __hlt(a.x, b.x) ? a.y : b.y);
  out[4] = rounded;
  out[5] = Pair(widened.x / 7, static_cast<int>(threadIdx.x) * -37);
  floats[threadIdx.x] = widened;
}

extern "C" __global__ void math_f16(const half2* x, const half2* y, half2* out, float2* floats) {
  const float2 wide = __half22float2(x[threadIdx.x]);
  pair_math(x[threadIdx.x], y[threadIdx.x], __floats2half2_rn(wide.x / 3, wide.y / 3), wide, out, floats);
}

extern "C" __global__ void math_bf16(const nv_bfloat162* x, const nv_bfloat162* y, nv_bfloat162* out, float2* floats) {
  const float2 wide = __bfloat1622float2(x[threadIdx.x]);
  pair_math(x[threadIdx.x], y[threadIdx.x], __floats2bfloat162_rn(wide.x / 3, wide.y / 3), wide, out, floats);
}

// NVIDIA's own math library, which leans on the exact meaning of many rarer instructions.
extern "C" __global__ void functions(const float* x, double* out) {
  const float value = x[threadIdx.x];
  out += 6 * threadIdx.x;
  out[0] = expf(value);
  out[1] = logf(fabsf(value));
  out[2] = erff(value);
  out[3] = tanhf(value);
  out[4] = floorf(value) + sqrtf(fabsf(value));
  out[5] = exp(static_cast<double>(value));
}

extern "C" __global__ void vectors(const float4* __restrict__ x, const uchar4* bytes, float4* out, short2* packed) {
  const float4 value = __ldcs(&x[threadIdx.x]);
  const uchar4 scale = bytes[threadIdx.x];
  out[threadIdx.x] = {value.w * scale.x, value.z * scale.y, value.y * scale.z, value.x * scale.w};
  packed[threadIdx.x] = {static_cast<short>(value.x), static_cast<short>(scale.x - scale.w)};
}

// An insertion sort of each thread's row, which needs local memory.
extern "C" __global__ void sort_rows(int* x, int length) {
  int row[16];
  x += length * threadIdx.x;
#pragma unroll 1
  for (int i = 0; i < length; ++i) {
    int place = i;
    for (; place > 0 && row[place - 1] > x[i]; --place) row[place] = row[place - 1];
    row[place] = x[i];
  }
#pragma unroll 1
  for (int i = 0; i < length; ++i) x[i] = row[i];
}

// Sums the tiles of 64 vectors, mirrored, through two buffers. The last word of each vector is not copied but zeroed.
extern "C" __global__ void pipeline(const int4* x, const int* weights, int tiles, int4* out) {
  __shared__ int4 buffers[2][64];
  __shared__ int tile_weights[2];
  const auto fetch = [&](int tile) {
    __pipeline_memcpy_async(&buffers[tile % 2][threadIdx.x], &x[64 * tile + threadIdx.x], 16, 4);
    if (threadIdx.x == 0) __pipeline_memcpy_async(&tile_weights[tile % 2], &weights[tile], 4);
  };
  int4 total{};
  fetch(0);
  __pipeline_commit();
#pragma unroll 1
  for (int tile = 0; tile < tiles; ++tile) {
    if (tile + 1 < tiles) fetch(tile + 1);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    const int4 value = buffers[tile % 2][63 - threadIdx.x];
    const int weight = tile_weights[tile % 2];
    total = {total.x + weight * value.x, total.y + weight * value.y, total.z + weight * value.z, total.w + value.w};
    __syncthreads();
  }
  out[threadIdx.x] = total;
}
