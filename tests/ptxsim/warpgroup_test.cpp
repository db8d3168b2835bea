// wgmma, against the ISA's canonical layouts and its coordinates for each element of a fragment.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "forms.hpp"
#include "numbers.hpp"
#include "tensor_maps.hpp"

namespace ptxsim::test {
namespace {

/// How an operand lies in shared memory. Offsets are in bytes.
struct Layout {
  int swizzle = 128;  ///< 16 for none.
  bool is_mn_major = false;
  int start = 0;

  // Far enough apart, and different enough, that neither can stand in for the other.
  int leading_offset() const { return swizzle == 16 ? 128 : 2 * stride_offset(); }
  int stride_offset() const { return swizzle == 16 ? 384 : 8 * swizzle; }

  std::uint64_t descriptor() const {
    const std::uint64_t mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : swizzle == 32 ? 3 : 0;
    return mode << 62 | std::uint64_t(stride_offset() / 16) << 32 | leading_offset() / 16 << 16 | start / 16;
  }

  /// The ISA's table, in its own terms: a CuTe layout in elements, with T of them to 16 bytes, and then a swizzle.
  int address(int mn, int k, int bytes) const {
    using Modes = std::vector<std::pair<int, int>>;
    const auto offset = [](int index, const Modes& modes) {
      int sum = 0;
      for (const auto& [size, stride] : modes) sum += std::exchange(index, index / size) % size * stride;
      return sum;
    };
    const int t = 16 / bytes, w = swizzle / 16, lbo = leading_offset() / bytes, sbo = stride_offset() / bytes, m = 32;
    const int element = is_mn_major ? offset(mn, {{t, 1}, {w, t}, {m, w == 1 ? sbo : lbo}}) +
                                          offset(k, {{8, w * t}, {2, w == 1 ? lbo : sbo}})
                                    : offset(mn, {{8, w * t}, {m, sbo}}) + offset(k, {{t, 1}, {2, w == 1 ? lbo : t}});
    const int plain = start + element * bytes;
    return plain ^ (plain / 128 % w * 16);
  }
};

struct Product {
  int n = 24;
  Layout a{};
  Layout b{};
  bool has_a_in_registers = false;
  bool keeps_d = true;
  int scale_a = 1;
  int scale_b = 1;
};

constexpr int b_start = 10 * 1024;
constexpr int image_bytes = 44 * 1024;

/// Copies an image to shared memory and loads each thread's registers of A and D, multiplies, and stores D.
/// `form` is the instruction's from its K on, and `options` are its operands after scale-d.
std::string product_kernel(const Product& product, std::string_view form, std::string_view options) {
  std::string loads, stores, registers;
  for (int index = 0; index < product.n / 2; ++index) {
    loads += fmt::format("ld.global.b32 %d{}, [%rd3+{}];", index, 512 * index);
    stores += fmt::format("st.global.b32 [%rd3+{}], %d{};", 512 * index, index);
    registers += fmt::format("{}%d{}", index == 0 ? "" : ", ", index);
  }
  return fmt::format(R"(.version 8.4 .target sm_90a .address_size 64
      .entry k(.param .u64 image, .param .u64 a, .param .u64 d) {{
      .reg .pred %p; .reg .b32 %r<6>; .reg .b32 %d<128>; .reg .b64 %rd<6>; .shared .align 1024 .b8 tiles[{0}];
      ld.param.u64 %rd0, [image]; ld.param.u64 %rd1, [a]; ld.param.u64 %rd2, [d];
      mov.u32 %r0, %tid.x; mul.lo.u32 %r1, %r0, 16;
      again: mad.wide.u32 %rd3, %r1, 1, %rd0; cp.async.cg.shared.global [%r1], [%rd3], 16;
      add.u32 %r1, %r1, 2048; setp.lt.u32 %p, %r1, {0}; @%p bra again;
      cp.async.wait_all; fence.proxy.async; bar.sync 0;
      mad.wide.u32 %rd3, %r0, 16, %rd1; ld.global.v4.b32 {{%r2, %r3, %r4, %r5}}, [%rd3];
      mad.wide.u32 %rd3, %r0, 4, %rd2; {1}
      mov.b64 %rd4, {2}; mov.b64 %rd5, {3}; mov.pred %p, {4:d};
      wgmma.fence.sync.aligned;
      wgmma.mma_async.sync.aligned.m64n{5}{6} {{{7}}}, {8}, %rd5, %p{9};
      wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
      {10} }})",
                     image_bytes, loads, product.a.descriptor(), product.b.descriptor(), product.keeps_d, product.n,
                     form, registers, product.has_a_in_registers ? "{%r2, %r3, %r4, %r5}" : "%rd4", options, stores);
}

/// Runs the instruction on `d`, and gives what that should then hold before any wrapping.
template <class T, class B, class Sum>
std::vector<double> multiply(Product product, std::string_view form, std::string_view options, const std::vector<T>& a,
                             const std::vector<B>& b, std::vector<Sum>& d) {
  constexpr int bytes = sizeof(T), per_word = 4 / bytes, depth = 32 / bytes;
  product.b.start += b_start;
  std::vector<T> image(image_bytes / bytes), a_registers;
  for (int i = 0; i < 64 * depth && !product.has_a_in_registers; ++i) {
    image.at(product.a.address(i / depth, i % depth, bytes) / bytes) = a[i];
  }
  for (int i = 0; i < product.n * depth; ++i)
    image.at(product.b.address(i / depth, i % depth, bytes) / bytes) = static_cast<T>(b[i]);
  const auto row_of = [](int thread, int half) { return thread / 32 * 16 + thread % 32 / 4 + 8 * half; };
  for (int thread = 0; thread < 128; ++thread) {
    for (int i = 0; i < 4 * per_word; ++i) {
      const int word = i / per_word, k = word / 2 * depth / 2 + thread % 4 * per_word + i % per_word;
      a_registers.push_back(a[row_of(thread, word % 2) * depth + k]);
    }
  }

  const std::vector<double> left(a.begin(), a.end()), right(b.begin(), b.end());
  std::vector<double> expected(d.size());
  for (int i = 0; i < 64 * product.n; ++i) {
    const int thread = i % 128, index = i / 128;
    const int row = row_of(thread, index / 2 % 2), column = index / 4 * 8 + thread % 4 * 2 + index % 2;
    for (int k = 0; k < depth; ++k) expected[i] += left[row * depth + k] * right[column * depth + k];
    expected[i] = expected[i] * product.scale_a * product.scale_b + (product.keeps_d ? d[i] : 0);
  }
  CheckedModule(product_kernel(product, form, options)).launch("k", {1, 1}, {128, 1}, 0, image, a_registers, d);
  return expected;
}

/// Every partial sum is exact, so the order of the sums cannot matter.
template <class T>
void check_product(const Product& product, std::string_view type) {
  INFO(type << ", N = " << product.n << ", swizzles " << product.a.swizzle << " and " << product.b.swizzle);
  constexpr int depth = 32 / sizeof(T);
  std::string options = fmt::format(", {}, {}", product.scale_a, product.scale_b);
  if (type != "tf32" && !product.has_a_in_registers) options += fmt::format(", {:d}", product.a.is_mn_major);
  if (type != "tf32") options += fmt::format(", {:d}", product.b.is_mn_major);
  const auto a = random_values<T>(64 * depth, 255, 0.125), b = random_values<T>(product.n * depth, 255, 0.5);
  auto d = product.keeps_d ? random_values<float>(64 * product.n, 1000) : std::vector<float>(64 * product.n, NAN);
  const std::vector<double> expected =
      multiply(product, fmt::format("k{0}.f32.{1}.{1}", depth, type), options, a, b, d);
  require_near(d, expected);
}

/// The bytes take all their values, and the accumulators start near both ends of their range.
template <class A, class B>
void check_bytes(const Product& product, bool saturates) {
  const std::string form = fmt::format("k32{}.s32.{}.{}", saturates ? ".satfinite" : "",
                                       std::is_signed_v<A> ? "s8" : "u8", std::is_signed_v<B> ? "s8" : "u8");
  INFO(form << ", N = " << product.n);
  auto d = random_values<std::int32_t>(64 * product.n, 100'000);
  for (std::int32_t& sum : d) sum ^= INT32_MIN;
  std::vector<double> expected =
      multiply(product, form, "", random_values<A>(64 * 32, 128), random_values<B>(product.n * 32, 128), d);
  for (double& sum : expected) {
    sum =
        saturates ? std::clamp<double>(sum, INT32_MIN, INT32_MAX) : static_cast<std::int32_t>(static_cast<Int64>(sum));
  }
  require_near(d, expected);
}

void check_each_type(const Product& product) {
  check_product<F16>(product, "f16");
  check_product<BF16>(product, "bf16");
  if (!product.a.is_mn_major && !product.b.is_mn_major) check_product<float>(product, "tf32");
}

TEST_CASE("ptxsim: wgmma has every N from 8 to 256") {
  const ScopedHopper hopper;
  for (int n = 8; n <= 256; n += 8) check_each_type({.n = n});
}

TEST_CASE("ptxsim: wgmma reads every canonical layout") {
  const ScopedHopper hopper;
  for (const int swizzle : {16, 32, 64, 128}) {
    for (const bool is_mn_major : {false, true}) {
      check_each_type({.a = {swizzle, is_mn_major}});
      check_each_type({.n = 136, .b = {swizzle, is_mn_major}});
    }
  }
}

TEST_CASE("ptxsim: a descriptor steps along K within a swizzled row by its start address") {
  const ScopedHopper hopper;
  check_each_type({.a = {.start = 96}, .b = {.swizzle = 64, .start = 32}});
}

TEST_CASE("ptxsim: wgmma takes A from registers, negates its operands, and drops D if scale-d is false") {
  const ScopedHopper hopper;
  check_each_type({.has_a_in_registers = true});
  check_each_type({.b = {.is_mn_major = true}, .has_a_in_registers = true});
  check_each_type({.keeps_d = false, .scale_a = -1});
  check_each_type({.scale_b = -1});
  check_each_type({.scale_a = -1, .scale_b = -1});
}

TEST_CASE("ptxsim: wgmma multiplies bytes of either sign, and its sums wrap or saturate") {
  const ScopedHopper hopper;
  for (const Product& product : {Product{.n = 24, .has_a_in_registers = true}, Product{.n = 48, .keeps_d = false},
                                 Product{.n = 64}, Product{.n = 128}, Product{.n = 256}}) {
    for (const bool saturates : {false, true}) {
      check_bytes<std::int8_t, std::int8_t>(product, saturates);
      check_bytes<std::int8_t, std::uint8_t>(product, saturates);
      check_bytes<std::uint8_t, std::int8_t>(product, saturates);
      check_bytes<std::uint8_t, std::uint8_t>(product, saturates);
    }
  }
}

TEST_CASE("ptxsim: wgmma drops the low 13 bits of a tf32, and counts as a matrix instruction in each warp") {
  const ScopedHopper hopper;
  ptxsimTakeReport();
  const Words words = run({.body = R"(.shared .align 128 .b32 tile[128]; mul.lo.u32 %r1, %r0, 4;
      st.shared.b32 [%r1], 0x3f803fff; fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;
      wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%r4, %r5, %r6, %r7}, 0, 0, 0, 1, 1;
      wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; st.global.b32 [%rd1], %r4;)",
                           .target = "sm_90a",
                           .version = "8.0",
                           .threads = 128});
  CHECK(words == Words(128, std::bit_cast<std::uint32_t>(8 * 0x1.004p0F * 0x1.004p0F)));
  CHECK(nlohmann::json::parse(ptxsimTakeReport())["launches"][0]["matrix_instructions"] == 4);
}

}  // namespace
}  // namespace ptxsim::test
