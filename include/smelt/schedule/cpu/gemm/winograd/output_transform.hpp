// Winograd's output transform, which comes between the main loop and the epilogue.
#pragma once

#include "smelt/schedule/cpu/gemm/epilogue.hpp"
#include "smelt/schedule/cpu/gemm/winograd/patches.hpp"

namespace smelt::schedule::cpu {

/// It holds a panel's products: [patch, vector, product].
class OutputTransform {
 public:
  OutputTransform(const Task& task, const Filter& filter, const Variables& patches)
      : task_(task), filter_(filter), patches_(patches) {}

  void store(const Index& patch, const Index& product, const Index& vector, Register value) const {
    builder_.store(products_, place_of(patch, product, vector), value);
  }

  /// Leaves each patch's results where the epilogue expects its accumulators.
  void transform(const Epilogue& epilogue) const {
    const auto walk = [&](std::size_t level, const Bindings&, Builder::LoopBody take) {
      builder_.loop(filter_.patches_in(task_.spans[level], patches_[level]), take);
    };
    walk_nest(patches_, {}, walk, [&](const Bindings& patch) {
      builder_.loop(micro_.vectors, [&](const Index& vector) { transform_vector(patch, vector, epilogue); });
    });
  }

 private:
  Index place_of(const Index& patch, const Index& product, const Index& vector) const {
    return patch * patch_pitch_ + (vector * filter_.products() + product) * micro_.lanes + lane(micro_.lanes);
  }

  void transform_vector(const Bindings& patch, const Index& vector, const Epilogue& epilogue) const {
    Variables within = patches_;
    for (Variable& each : within) each.extent = filter_.results_along(each);
    core::Vector<Register> values;
    for (std::int64_t product = 0; product < filter_.products(); ++product) {
      values.push_back(builder_.load(products_, place_of(ordinal(patches_, patch), product, vector)));
    }
    values = transform_patch(filter_, &ToomCook::transform_output, values, filter_.points);
    for (std::int64_t result = 0; result < std::ssize(values); ++result) {
      Bindings row = Bindings().bind_digits(within, result);
      for (const Variable each : within) row.bind(each, *patch.find(each) * each.extent + *row.find(each));
      builder_.store(epilogue.memory, epilogue.place_of(row, vector), values[result]);
    }
  }

  const Task& task_;
  Builder& builder_ = task_.builder;
  const MicroTile& micro_ = task_.micro;
  const Filter& filter_;
  const Variables& patches_;
  const std::int64_t patch_pitch_ =
      uncrowded(filter_.products() * micro_.nr(), micro_.lanes, *builder_.target().cpu_costs);
  const int products_ = builder_.scratch(DType::f32, volume(patches_) * patch_pitch_);
};

}  // namespace smelt::schedule::cpu
