// The PTX of the kernels behind creation and copying. It needs neither LLVM nor the kernel cache, so these work from an
// export too.
//
// Each thread stores one word of a contiguous result. Every parameter is a u64, and the first two are the result's
// address and its number of words.
#pragma once

#include <bit>
#include <string>

#include "smelt/core/format.hpp"
#include "smelt/core/join.hpp"
#include "smelt/core/random.hpp"
#include "smelt/core/vector.hpp"

namespace smelt::backend::cuda {

inline constexpr int builtin_threads = 256;

class BuiltinPtx {
 public:
  /// Also takes the word, of 8 bytes.
  static std::string fill(const std::string& name) {
    BuiltinPtx ptx(name, 3, 8);
    ptx.add("ld.param.u64 %wide, [p2]; st.global.b64 [%to], %wide;");
    return ptx.finish();
  }

  /// Also takes the source's address, and then an extent and a stride in bytes for each axis, innermost first.
  static std::string pack(const std::string& name, int rank, int word_bytes) {
    BuiltinPtx ptx(name, 3 + 2 * rank, word_bytes);
    ptx.add("ld.param.u64 %from, [p2];");
    for (int axis = 0; axis < rank; ++axis) {
      ptx.add(core::format("ld.param.u64 %stride, [p{}];", 4 + 2 * axis));
      if (axis == rank - 1) {
        ptx.add("mad.lo.u64 %from, %position, %stride, %from;");
        break;
      }
      ptx.add(core::format("ld.param.u64 %extent, [p{}];", 3 + 2 * axis));
      ptx.add("div.u64 %outer, %position, %extent; mul.lo.u64 %wide, %outer, %extent;");
      ptx.add("sub.u64 %wide, %position, %wide; mad.lo.u64 %from, %wide, %stride, %from; mov.b64 %position, %outer;");
    }
    const std::string type = word_bytes == 16 ? "v4.b32" : core::format("u{}", 8 * word_bytes);
    const std::string word = word_bytes == 16  ? "{%word0, %word1, %word2, %word3}"
                             : word_bytes == 8 ? "%wide"
                             : word_bytes == 4 ? "%word0"
                                               : "%narrow";
    ptx.add(core::format("ld.global.{} {}, [%from]; st.global.{} [%to], {};", type, word, type, word));
    return ptx.finish();
  }

  /// Also takes the seed.
  static std::string draw(const std::string& name, core::Distribution distribution, DType dtype) {
    BuiltinPtx ptx(name, 3, static_cast<int>(size_of(dtype)));
    ptx.philox();
    if (distribution == core::Distribution::normal) {
      ptx.box_muller();
    } else {
      ptx.fraction(0, core::uniform_bits(dtype));
    }
    ptx.store(dtype);
    return ptx.finish();
  }

 private:
  BuiltinPtx(const std::string& name, int parameters, int word_bytes)
      : text_(".version 6.0\n.target sm_70\n.address_size 64\n.visible .entry " + name + "(") {
    core::Vector<std::string> declarations;
    for (int i = 0; i < parameters; ++i) declarations.push_back(core::format(".param .u64 p{}", i));
    text_ += core::format("{}", fmt::join(declarations, ", "));
    add(") {");
    add(".reg .pred %done; .reg .b16 %narrow; .reg .b32 %word<4>, %key<2>, %low<2>, %high<2>; .reg .f32 %single;");
    add(".reg .b64 %position, %to, %from, %wide, %outer, %extent, %stride, %exponent;");
    add(".reg .f64 %value, %square, %sum, %other, %radius;");
    add("mov.u32 %word0, %ctaid.x; mov.u32 %word1, %tid.x; cvt.u64.u32 %wide, %word1;");
    add(core::format("mad.wide.u32 %position, %word0, {}, %wide;", builtin_threads));
    add("ld.param.u64 %wide, [p1]; setp.ge.u64 %done, %position, %wide; @%done ret;");
    add(core::format("ld.param.u64 %to, [p0]; mad.lo.u64 %to, %position, {}, %to;", word_bytes));
  }

  void add(const std::string& instructions) { text_ += instructions + "\n"; }
  std::string finish() const { return text_ + "ret;\n}\n"; }
  static std::string literal(double value) { return core::format("0d{:016X}", std::bit_cast<std::uint64_t>(value)); }

  /// Leaves the words of core/philox.hpp for the seed and the position.
  void philox() {
    add("ld.param.u64 %wide, [p2]; mov.b64 {%key0, %key1}, %wide;");
    add("mov.b64 {%word0, %word1}, %position; mov.b32 %word2, 0; mov.b32 %word3, 0;");
    for (int round = 0; round < 10; ++round) {
      add("mul.wide.u32 %wide, %word0, 0xD2511F53; mov.b64 {%low0, %high0}, %wide;");
      add("mul.wide.u32 %wide, %word2, 0xCD9E8D57; mov.b64 {%low1, %high1}, %wide;");
      add("xor.b32 %word0, %high1, %word1; xor.b32 %word0, %word0, %key0; mov.b32 %word1, %low1;");
      add("xor.b32 %word2, %high0, %word3; xor.b32 %word2, %word2, %key1; mov.b32 %word3, %low0;");
      add("add.u32 %key0, %key0, 0x9E3779B9; add.u32 %key1, %key1, 0xBB67AE85;");
    }
  }

  /// Makes %value the leading bits of a word and the next, as a fraction.
  void fraction(int first, int bits) {
    add(core::format("mov.b64 %wide, {{%word{}, %word{}}}; shr.u64 %wide, %wide, {};", first + 1, first, 64 - bits));
    add(core::format("cvt.rn.f64.u64 %value, %wide; mul.rn.f64 %value, %value, {};", literal(std::ldexp(1.0, -bits))));
  }

  // This and the next follow core/random.hpp, on %value. The assembler fuses no instruction that names its rounding.
  void odd_series(const core::Series& series) {
    add(core::format("mul.rn.f64 %square, %value, %value; mov.f64 %sum, {};", literal(series[0])));
    for (std::size_t term = 1; term < series.size(); ++term) {
      add(core::format("fma.rn.f64 %sum, %sum, %square, {};", literal(series[term])));
    }
    add("mul.rn.f64 %value, %sum, %value;");
  }

  void box_muller() {
    fraction(0, 53);
    add("sub.rn.f64 %value, 1.0, %value; mov.b64 %wide, %value;");
    add(core::format("sub.s64 %exponent, %wide, {}; shr.s64 %exponent, %exponent, 52;", core::root_of_half_bits));
    add("shl.b64 %outer, %exponent, 52; sub.s64 %wide, %wide, %outer; mov.b64 %value, %wide;");
    add("add.rn.f64 %other, %value, 1.0; sub.rn.f64 %value, %value, 1.0; div.rn.f64 %value, %value, %other;");
    odd_series(core::atanh_series);
    add("mul.rn.f64 %value, %value, -4.0; cvt.rn.f64.s64 %other, %exponent;");
    add(core::format("fma.rn.f64 %value, %other, {}, %value;", literal(-2 * std::numbers::ln2)));
    add("sqrt.rn.f64 %radius, %value;");
    fraction(2, 53);
    add("sub.rn.f64 %value, %value, 0.5; abs.f64 %value, %value; sub.rn.f64 %value, %value, 0.25;");
    add(core::format("mul.rn.f64 %value, %value, {};", literal(2 * std::numbers::pi)));
    odd_series(core::sine_series);
    add("mul.rn.f64 %value, %radius, %value;");
  }

  /// The 16-bit types round by way of f32, as on the host. No GPU before sm_80 converts to bf16 by itself.
  void store(DType dtype) {
    if (dtype == DType::f64) return add("st.global.f64 [%to], %value;");
    add("cvt.rn.f32.f64 %single, %value;");
    if (dtype == DType::f32) return add("st.global.f32 [%to], %single;");
    if (dtype == DType::f16) {
      add("cvt.rn.f16.f32 %narrow, %single;");
    } else {
      add("mov.b32 %word0, %single; bfe.u32 %word1, %word0, 16, 1; add.u32 %word0, %word0, %word1;");
      add("add.u32 %word0, %word0, 0x7FFF; shr.u32 %word0, %word0, 16; cvt.u16.u32 %narrow, %word0;");
    }
    add("st.global.b16 [%to], %narrow;");
  }

  std::string text_;
};

}  // namespace smelt::backend::cuda
