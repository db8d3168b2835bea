// What the machine can do at best: copies and multiply-adds. It shares no code with Smelt, not even its threads.
#include <algorithm>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace {

#if defined(__AVX512F__)
constexpr int lanes = 16;
#elif defined(__AVX__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif

using Vector [[gnu::vector_size(lanes * sizeof(float)), gnu::may_alias]] = float;

void store_past_cache(Vector* target, Vector value) {
#if defined(__AVX512F__)
  _mm512_stream_ps(reinterpret_cast<float*>(target), value);
#elif defined(__AVX__)
  _mm256_stream_ps(reinterpret_cast<float*>(target), value);
#elif defined(__x86_64__)
  _mm_stream_ps(reinterpret_cast<float*>(target), value);
#else
  *target = value;
#endif
}

/// Each thread copies the same share in every call, which so stays in its cache if it fits.
template <auto copy_vectors>
const char* copy_in_shares(const float* source, float* target, std::int64_t count, int threads) {
  const std::int64_t vectors = count / lanes;
#pragma omp parallel for schedule(static) num_threads(threads)
  for (int thread = 0; thread < threads; ++thread) {
    const std::int64_t first = vectors * thread / threads;
    copy_vectors(reinterpret_cast<const Vector*>(source) + first, reinterpret_cast<Vector*>(target) + first,
                 vectors * (thread + 1) / threads - first);
  }
  std::copy(source + vectors * lanes, source + count, target + vectors * lanes);
  return nullptr;
}

void by_memcpy(const Vector* source, Vector* target, std::int64_t count) {
  std::memcpy(target, source, count * sizeof(Vector));
}

// Without volatile, the compiler would make this a memcpy too.
void by_loop(const Vector* source, volatile Vector* target, std::int64_t count) {
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < count; ++i) target[i] = source[i];
}

void by_streaming(const Vector* source, Vector* target, std::int64_t count) {
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < count; ++i) store_past_cache(target + i, source[i]);
  __sync_synchronize();
}

// Enough to fill the pipelines, and few enough to stay in registers.
#ifdef __x86_64__
constexpr int chains = 12;
#else
constexpr int chains = 24;
#endif

void multiply_and_add(std::int64_t steps) {
  volatile float opaque = 0.5F;
  const Vector half = Vector{} + opaque;
  Vector sums[chains];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (std::int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 24
    for (Vector& sum : sums) sum = sum * half + half;
  }
  [[maybe_unused]] volatile Vector sink;
  for (const Vector& sum : sums) sink = sum;
}

}  // namespace

extern "C" {

// These take memory that is aligned for vectors.
const char* copy_memcpy(const float* source, float* target, std::int64_t count, int threads) {
  return copy_in_shares<by_memcpy>(source, target, count, threads);
}

const char* copy_loop(const float* source, float* target, std::int64_t count, int threads) {
  return copy_in_shares<by_loop>(source, target, count, threads);
}

const char* copy_streaming(const float* source, float* target, std::int64_t count, int threads) {
  return copy_in_shares<by_streaming>(source, target, count, threads);
}

/// Does that many floating-point operations, to within one step, in registers.
const char* do_arithmetic(std::int64_t operations, int threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
  for (int thread = 0; thread < threads; ++thread) multiply_and_add(operations / (2 * lanes * chains * threads));
  return nullptr;
}
}
