// PTX from nvcc and Triton, against plain loops. Neither compiler shares this project's reading of the PTX ISA.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <numeric>

#include "forms.hpp"
#include "numbers.hpp"
#include "tensor_maps.hpp"

namespace ptxsim::test {
namespace {

std::string ptx_of(std::string_view module) { return read_text(fmt::format("{}/{}.ptx", PEERS_FOLDER, module)); }

template <class... Arguments>
void launch_nvcc(const char* name, unsigned blocks, unsigned threads, Arguments&&... arguments) {
  CheckedModule(ptx_of("nvcc")).launch(name, {blocks, 1}, {threads, 1}, 0, arguments...);
}

/// The module's first line has the launch that Triton asked for. Its kernels take two scratch pointers, unused here.
template <class... Arguments>
void launch_triton(std::string_view module, const char* name, Shape grid, Arguments&&... arguments) {
  const std::string ptx = ptx_of(module);
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  REQUIRE(std::sscanf(ptx.c_str(), "%*[^,], for %u threads and %u", &threads, &shared_bytes) == 2);
  CheckedModule(ptx).launch(name, grid, {threads, 1}, shared_bytes, arguments..., CUdeviceptr{0}, CUdeviceptr{0});
}

TEST_CASE("ptxsim runs nvcc's block reductions") {
  auto terms = random_values<float>(5000, 100);
  std::vector<float> total{0};
  CheckedModule(ptx_of("nvcc")).launch("sum", {3, 1}, {192, 1}, 24, terms, 5000, total);
  CHECK(total[0] == std::accumulate(terms.begin(), terms.end(), 0.0));

  auto x = random_values<double>(256, 100000, 0.1);
  std::vector<double> maxima(2);
  launch_nvcc("block_maximum", 2, 128, x, maxima);
  CHECK(maxima[0] == *std::max_element(x.begin(), x.begin() + 128));
  CHECK(maxima[1] == *std::max_element(x.begin() + 128, x.end()));
}

TEST_CASE("ptxsim runs nvcc's shuffles") {
  auto x = random_values<Int64>(64, Int64{1} << 50);
  std::vector<Int64> sums(64), totals(64);
  launch_nvcc("scan", 1, 64, x, sums, totals);
  for (int i = 0; i < 64; ++i) {
    const auto group = x.begin() + i / 16 * 16;
    CHECK(sums[i] == std::accumulate(group, x.begin() + i + 1, Int64{0}));
    CHECK(totals[i] == std::accumulate(group, group + 16, Int64{0}));
  }
}

TEST_CASE("ptxsim runs nvcc's warp barriers") {
  auto x = random_values<int>(64, 1000), expected = x;
  launch_nvcc("rotate", 1, 64, x, 3);
  for (auto warp = expected.begin(); warp != expected.end(); warp += 32) std::rotate(warp, warp + 3, warp + 32);
  CHECK(x == expected);
}

TEST_CASE("ptxsim runs nvcc's votes among the lanes that have not returned") {
  auto x = random_values<int>(64, 90);
  for (int i = 0; i < 32; ++i) x[i] += x[i] > 0 && x[i] % 2 == 0 ? -1 : 0;
  x[40] = 92;
  std::vector<int> out(3 * x.size(), -1), expected = out;
  launch_nvcc("votes", 1, 64, x, out);
  for (int i = 0; i < 64; ++i) {
    if (x[i] <= 0) continue;
    expected[3 * i] = std::count_if(x.begin() + i / 32 * 32, x.begin() + i, [](int value) { return value > 0; });
    expected[3 * i + 1] = i < 32;
    expected[3 * i + 2] = i >= 32;
  }
  CHECK(out == expected);
}

TEST_CASE("ptxsim runs nvcc's atomics") {
  auto x = random_values<int>(480, 1000000);
  std::vector<std::uint64_t> histogram(16, 0xfffffff0), expected_histogram = histogram;
  std::vector<int> summary{0, 0, 0, 1}, expected = summary;
  launch_nvcc("atomics", 5, 96, x, histogram, summary);
  for (const int value : x) {
    ++expected_histogram[value & 15];
    expected = {std::min(expected[0], value), std::max(expected[1], value), expected[2] ^ value,
                static_cast<int>(expected[3] * (value | 1U))};
  }
  CHECK(histogram == expected_histogram);
  CHECK(summary == expected);
}

TEST_CASE("ptxsim runs nvcc's divergent loops") {
  std::vector<int> out(64), expected(64);
  launch_nvcc("collatz", 1, 64, out);
  for (int i = 0; i < 64; ++i) {
    int& steps = expected[i ^ 1];
    for (int n = i + 1; n != 1 && (n % 2 == 0 || steps <= 100); ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  }
  CHECK(out == expected);
}

TEST_CASE("ptxsim runs nvcc's integer division") {
  auto x = random_values<Int64>(64, Int64{1} << 61);
  auto y = random_values<int>(64, 5000);
  for (int i = 0; i < 64; i += 2) x[i] >>= 33;  // nvcc has a shorter path for operands that fit in 32 bits.
  for (int& divisor : y) divisor |= 1;
  std::vector<Int64> out(8 * x.size()), expected;
  launch_nvcc("divide", 1, 64, x, y, out);
  for (int i = 0; i < 64; ++i) {
    const auto bits = static_cast<std::uint64_t>(x[i]);
    const auto narrow = static_cast<int>(x[i]);
    expected.insert(expected.end(), {x[i] / y[i], static_cast<Int64>(bits % y[i]), x[i] / 1000003,
                                     static_cast<Int64>(bits % 63), narrow / y[i], static_cast<unsigned>(narrow) % y[i],
                                     narrow % 7, (narrow & 0xffff) / 9 + static_cast<std::int8_t>(narrow >> 8)});
  }
  CHECK(out == expected);
}

TEST_CASE("ptxsim runs nvcc's 64-bit indices on a two-dimensional grid") {
  constexpr int rows = 13, columns = 21;
  auto x = random_values<std::int16_t>(rows * columns, 30000);
  std::vector<std::int16_t> out(x.size()), expected(x.size());
  CheckedModule(ptx_of("nvcc"))
      .launch("transpose", {3, 3}, {8, 6}, 0, x, out, Int64{rows}, Int64{columns}, Int64{1} << 40);
  for (int i = 0; i < rows * columns; ++i) expected[i % columns * rows + i / columns] = x[i];
  CHECK(out == expected);
}

template <class Half>
void check_pair_math(const char* kernel) {
  auto a = random_values<Half>(128, 100000, 1e-4);
  auto b = random_values<Half>(128, 100000, 1e-4);
  a[0] = 3e-6;  // Subnormal as an f16.
  std::vector<Half> out(6 * a.size());
  std::vector<float> floats(a.size());
  launch_nvcc(kernel, 1, 64, a, b, out, floats);
  std::vector<double> expected;
  for (int x = 0, y = 1; x < 128; x += 2, y += 2) {
    const auto divided = [&](int index, float divisor) { return static_cast<float>(a[index]) / divisor; };
    for (const double exact : std::initializer_list<double>{
             a[x] + b[x], a[y] + b[y], a[x] * b[x] - a[x], a[y] * b[y] - a[y], std::fmax(std::fabs(a[x]), b[y]),
             std::fmax(std::fabs(a[y]), b[x]), a[x] * b[y], a[x] < b[x] ? a[y] : b[y], divided(x, 3), divided(y, 3),
             divided(x, 7), x * -18.5}) {
      expected.push_back(Half(exact));
    }
  }
  require_near(out, expected);
  require_near(floats, {a.begin(), a.end()});
}

TEST_CASE("ptxsim runs nvcc's f16 and bf16 arithmetic, to the bit") {
  check_pair_math<F16>("math_f16");
  check_pair_math<BF16>("math_bf16");
}

TEST_CASE("ptxsim runs CUDA's math library within its error bounds") {
  auto x = random_values<float>(256, 1000000, 6e-6);
  std::vector<double> out(6 * x.size());
  launch_nvcc("functions", 1, 256, x, out);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double value = x[i];
    const auto results = [&](int first, int last) { return std::vector(&out[6 * i + first], &out[6 * i + last] + 1); };
    // Two units in the last place.
    require_near(results(0, 3), {std::exp(value), std::log(std::abs(value)), std::erf(value), std::tanh(value)},
                 0x1p-22);
    require_near(results(4, 4), {std::floor(x[i]) + std::sqrt(std::abs(x[i]))});
    require_near(results(5, 5), {std::exp(value)}, 0x1p-51);
  }
}

TEST_CASE("ptxsim runs nvcc's vector accesses") {
  auto x = random_values<float>(128, 1000, 0.25);
  auto bytes = random_values<std::uint8_t>(128, 127);
  std::vector<float> out(128);
  std::vector<std::int16_t> packed(64);
  launch_nvcc("vectors", 1, 32, x, bytes, out, packed);
  for (int i = 0; i < 128; ++i) CHECK(out[i] == x[i ^ 3] * bytes[i]);
  for (int i = 0; i < 32; ++i) {
    CHECK(packed[2 * i] == std::trunc(x[4 * i]));
    CHECK(packed[2 * i + 1] == bytes[4 * i] - bytes[4 * i + 3]);
  }
}

TEST_CASE("ptxsim runs nvcc's local arrays") {
  constexpr int rows = 40, length = 13;
  auto x = random_values<int>(rows * length, 1000), expected = x;
  launch_nvcc("sort_rows", 1, rows, x, int{length});
  for (auto row = expected.begin(); row != expected.end(); row += length) std::sort(row, row + length);
  CHECK(x == expected);
}

TEST_CASE("ptxsim runs nvcc's asynchronous copies") {
  constexpr int tiles = 5;
  auto x = random_values<int>(tiles * 256, 1000);
  auto weights = random_values<int>(tiles, 1000);
  std::vector<int> out(256), expected(256);
  launch_nvcc("pipeline", 1, 64, x, weights, int{tiles}, out);
  for (int i = 0; i < tiles * 256; ++i) expected[i % 256 ^ 252] += i % 4 == 3 ? 0 : weights[i / 256] * x[i];
  CHECK(out == expected);
}

TEST_CASE("ptxsim runs Triton's softmax") {
  constexpr int rows = 3, columns = 201;
  auto x = random_values<float>(rows * columns, 4000, 1e-3);
  std::vector<float> out(x.size());
  launch_triton("softmax", "softmax", {rows, 1}, x, out, int{columns});
  std::vector<double> totals(rows), expected;
  for (int i = 0; i < rows * columns; ++i) totals[i / columns] += std::exp(double{x[i]});
  for (int i = 0; i < rows * columns; ++i) expected.push_back(std::exp(double{x[i]}) / totals[i / columns]);
  require_near(out, expected, 2e-6);
}

TEST_CASE("ptxsim runs Triton's layer norm, from f16 to bf16") {
  constexpr int rows = 3, columns = 328;
  auto x = random_values<F16>(rows * columns, 4000, 1e-3);
  auto weight = random_values<float>(columns, 2000, 1e-3);
  auto bias = random_values<float>(columns, 2000, 1e-3);
  std::vector<BF16> out(x.size());
  launch_triton("layer_norm", "layer_norm", {rows, 1}, x, weight, bias, out, int{columns});
  std::vector<double> expected;
  for (auto row = x.begin(); row != x.end(); row += columns) {
    const double mean = std::accumulate(row, row + columns, 0.0) / columns;
    double variance = 1e-5;
    for (int i = 0; i < columns; ++i) variance += (row[i] - mean) * (row[i] - mean) / columns;
    for (int i = 0; i < columns; ++i) expected.push_back((row[i] - mean) / std::sqrt(variance) * weight[i] + bias[i]);
  }
  require_near(out, expected, 0x1p-8, 1e-6);
}

/// The factors and every partial sum are exact in their formats, so the order of the sums cannot matter.
template <class T>
void check_matmul(std::string_view module, unsigned tile, Int64 limit) {
  constexpr int rows = 75, columns = 88, depth = 136;  // Ragged for every tile, and deeper than the pipeline.
  constexpr bool is_integer = std::is_integral_v<T>;
  auto a = random_values<T>(rows * depth, limit, is_integer ? 1 : 0.125);
  auto b = random_values<T>(depth * columns, 50, is_integer ? 1 : 0.5);
  std::vector<std::conditional_t<is_integer, std::int32_t, float>> out(rows * columns);
  launch_triton(module, "matmul", {rows / tile + 1, columns / tile + 1}, a, b, out, int{rows}, int{columns},
                int{depth});
  const std::vector<double> left(a.begin(), a.end()), right(b.begin(), b.end());
  std::vector<double> expected(out.size());
  for (int i = 0; i < rows * columns; ++i) {
    for (int k = 0; k < depth; ++k) expected[i] += left[i / columns * depth + k] * right[k * columns + i % columns];
  }
  require_near(out, expected);
}

TEST_CASE("ptxsim runs Triton's pipelined tensor-core matmul") {
  SECTION("f16") { check_matmul<F16>("matmul_f16", 64, 2047); }
  SECTION("f16 in small tiles") { check_matmul<F16>("matmul_f16_small", 16, 2047); }
  SECTION("bf16") { check_matmul<BF16>("matmul_bf16", 64, 255); }
  SECTION("tf32") { check_matmul<float>("matmul_tf32", 64, 2047); }
  SECTION("s8") { check_matmul<std::int8_t>("matmul_s8", 32, 128); }
}

/// a b^T, or a^T b if the operands are not K-major.
template <class T>
std::vector<double> product_of(const std::vector<T>& a, const std::vector<T>& b, std::size_t depth, bool is_k_major) {
  const std::vector<double> left(a.begin(), a.end()), right(b.begin(), b.end());
  const std::size_t rows = a.size() / depth, columns = b.size() / depth;
  std::vector<double> product(rows * columns);
  for (std::size_t i = 0; i < product.size(); ++i) {
    const std::size_t row = i / columns, column = i % columns;
    for (std::size_t k = 0; k < depth; ++k) {
      product[i] += is_k_major ? left[row * depth + k] * right[column * depth + k]
                               : left[k * rows + row] * right[k * columns + column];
    }
  }
  return product;
}

template <class T>
void check_tma_matmul(std::string_view module, bool is_k_major, unsigned tile, unsigned tile_depth) {
  constexpr unsigned rows = 72, columns = 136, depth = 328;
  const ScopedHopper hopper;
  const auto a = random_values<T>(rows * depth, 255, 0.125), b = random_values<T>(columns * depth, 50, 0.5);
  const DeviceVector left(a), right(b);
  const DeviceVector out(std::vector<float>(rows * columns));
  const auto operand_map = [&](const DeviceVector<T>& operand, unsigned size, unsigned box) {
    return is_k_major ? matrix_map(operand, {size, depth}, {box, tile_depth})
                      : matrix_map(operand, {depth, size}, {tile_depth, box});
  };
  CUdeviceptr unused = 0;                                                     // Each map's sizes and strides follow it.
  launch_triton(module, "tma_matmul", {rows / 64 + 1, columns / tile + 1},    //
                operand_map(left, rows, 64), unused, unused, unused, unused,  //
                operand_map(right, columns, tile), unused, unused, unused, unused,  //
                matrix_map(out, {rows, columns}, {64, tile}), unused, unused, unused, unused, int{depth});
  require_near(out.read(), product_of(a, b, depth, is_k_major));
}

TEST_CASE("ptxsim runs Triton's matmul with TMA and wgmma") {
  SECTION("f16, K-major") { check_tma_matmul<F16>("tma_matmul_f16_k", true, 32, 64); }
  SECTION("f16, MN-major") { check_tma_matmul<F16>("tma_matmul_f16_mn", false, 128, 16); }
  SECTION("bf16, MN-major") { check_tma_matmul<BF16>("tma_matmul_bf16_mn", false, 32, 32); }
  SECTION("tf32, K-major") { check_tma_matmul<float>("tma_matmul_tf32_k", true, 16, 8); }
}

TEST_CASE("ptxsim runs nvcc's persistent, warp-specialised matmul, whether TMA, cp.async or stores fill its ring") {
  constexpr unsigned tiles = 7, steps = 4, rows = 128 * tiles, depth = 64 * steps, shared_bytes = 3 * (144 * 128 + 16);
  int producer = GENERATE(0, 1, 2);
  const ScopedHopper hopper;
  const auto a = random_values<F16>(rows * depth, 255, 0.125), b = random_values<F16>(16 * depth, 50, 0.5);
  const DeviceVector left(a), right(b);
  std::vector<float> out(rows * 16);
  CheckedModule(ptx_of("nvcc_hopper"))
      .launch("ring_matmul", {3, 1}, {384, 1}, shared_bytes, producer, matrix_map(left, {rows, depth}, {128, 64}),
              matrix_map(right, {16, depth}, {16, 64}), left.address(), right.address(), int{tiles}, int{steps}, out);
  require_near(out, product_of(a, b, depth, true));
}

}  // namespace
}  // namespace ptxsim::test
