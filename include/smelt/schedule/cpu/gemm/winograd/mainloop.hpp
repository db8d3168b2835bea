// The main loop of Winograd's algorithm: for each of a patch's products, a GEMM of [patches, channels] and
// [channels, a panel of N].
#pragma once

#include "smelt/schedule/accumulator_tile.hpp"
#include "smelt/schedule/cpu/gemm/cut_line.hpp"
#include "smelt/schedule/cpu/gemm/winograd/filter_transform.hpp"
#include "smelt/schedule/cpu/gemm/winograd/input_transform.hpp"
#include "smelt/schedule/cpu/gemm/winograd/output_transform.hpp"

namespace smelt::schedule::cpu {

class WinogradMainloop {
 public:
  WinogradMainloop(const Task& task, const Filter& filter, const PatchTile& patches, const InputTransform& a,
                   const FilterTransform& b, const OutputTransform& products)
      : task_(task), filter_(filter), patches_(patches.tile.m), cut_(patches.cut), a_(a), b_(b), products_(products) {}

  void run_panel(const Index& first_n) const {
    builder_.loop(filter_.products(), [&](const Index& product) {
      const auto multiply = [&](const Index& first_patch, std::int64_t height) {
        multiply_micro_tile(first_n, product, first_patch, height);
      };
      line_.for_each_tile(multiply, [](const Index&, const Index&) {});
    });
  }

 private:
  void multiply_micro_tile(const Index& first_n, const Index& product, const Index& first_patch,
                           std::int64_t height) const {
    const std::int64_t channels = filter_.k.back().extent;
    const AccumulatorTile accumulators(builder_, {DType::f32, task_.micro.lanes}, height, task_.micro.vectors);
    builder_.loop(volume(filter_.k) / channels, [&](const Index& other) {
      builder_.loop(channels, [&](const Index& channel) {
        accumulators.add_products(
            [&](std::int64_t row) { return a_.load(product, first_patch + row, other, channel); },
            b_.vectors(task_, first_n, product, other * channels + channel, volume(patches_), first_patch));
      });
    });
    accumulators.for_each([&](std::int64_t row, std::int64_t vector, const Local& accumulator) {
      products_.store(first_patch + row, product, vector, accumulator.get());
    });
  }

  const Task& task_;
  Builder& builder_ = task_.builder;
  const Filter& filter_;
  const Variables& patches_;
  const std::size_t cut_;
  const InputTransform& a_;
  const FilterTransform& b_;
  const OutputTransform& products_;
  const std::int64_t whole_ = patches_[cut_].extent;
  const Span span_{builder_, task_.spans[cut_].first / task_.tile.m[cut_].extent, whole_, filter_.patches[cut_].extent};
  const CutLine line_{builder_, span_, whole_, task_.micro.mr, volume(patches_) / whole_};
};

}  // namespace smelt::schedule::cpu
