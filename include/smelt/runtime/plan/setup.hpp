// An executable's work on constants alone. It runs only the launches whose results no other executable has.
#pragma once

#include "smelt/runtime/cache/constant_cache.hpp"
#include "smelt/runtime/plan/executable.hpp"

namespace smelt::runtime {

class Executable::Setup {
 public:
  Setup(Executable& executable, std::span<std::byte* const> supplied, std::span<const core::Array* const> inputs)
      : executable_(executable), supplied_(supplied), inputs_(inputs) {}

  /// Fills in the kept buffers that a run uses.
  void provide() {
    if (executable_.kept_.empty()) return;
    ConstantCache& cache = ConstantCache::instance();
    const core::Vector<ConstantKey*> keys = find_keys();
    core::Vector<std::shared_ptr<core::Buffer>> provided(executable_.kept_.size());
    core::Vector<int> missing;
    for (const int buffer : commands_.used) {
      if (!is_kept(buffer)) continue;
      core::ensure(keys[position_of(buffer)] != nullptr, "a constant that is read is written first");
      provided[position_of(buffer)] = cache.result_of(*keys[position_of(buffer)]);
      if (provided[position_of(buffer)] == nullptr) missing.push_back(buffer);
    }
    if (!missing.empty()) make(missing);
    for (const int buffer : missing) {
      provided[position_of(buffer)] = memory_of(buffer);
      cache.offer(*keys[position_of(buffer)], memory_of(buffer));
    }
    executable_.kept_ = std::move(provided);
  }

  /// Brings those of the buffers into memory that are paged inputs.
  core::Vector<core::Pin> pin(const core::Vector<int>& buffers) const {
    core::Vector<core::Pin> pins;
    for (const int buffer : buffers) {
      if (buffer < std::ssize(inputs_) && inputs_[buffer]->paged != nullptr) pins.emplace_back(inputs_[buffer]->paged);
    }
    return pins;
  }

 private:
  bool is_kept(int buffer) const { return commands_.places[buffer].kind == Place::Kind::kept; }
  std::int64_t position_of(int buffer) const { return commands_.places[buffer].position; }
  std::shared_ptr<core::Buffer>& memory_of(int buffer) const { return executable_.kept_[position_of(buffer)]; }

  /// One kernel reads other elements through another map.
  static void describe(const core::TensorMap& map, core::Words& words) {
    words.insert(words.end(), {map.argument, map.offset, static_cast<int>(map.dtype), std::ssize(map.extents),
                               std::ssize(map.steps)});
    for (const auto* list : {&map.extents, &map.strides, &map.box})
      words.insert(words.end(), list->begin(), list->end());
    for (const auto* list : {&map.lower_corner, &map.upper_corner, &map.steps}) {
      for (const int number : *list) words.push_back(number);
    }
  }

  /// That of each kept buffer after the last step. Nothing in them depends on the rest of the program.
  core::Vector<ConstantKey*> find_keys() const {
    const Device device = executable_.device_;
    core::Vector<ConstantKey*> keys(executable_.kept_.size(), nullptr);
    for (const Step& step : steps_) {
      core::Words words{core::number_of(device), static_cast<std::int64_t>(executable_.code_of(step).id),
                        step.grid.tasks};
      for (const core::Number size : step.sizes) words.push_back(size.bits());
      for (const core::TensorMap& map : step.grid.tensor_maps) describe(map, words);
      for (const int buffer : step.buffers) words.push_back(static_cast<std::int64_t>(contents_of(buffer, keys)));
      for (const int buffer : step.written) {
        words.push_back(commands_.bytes[buffer]);
        if (!is_kept(buffer)) continue;
        executable_.constant_keys_.push_back(ConstantCache::instance().key_for(words));
        keys[position_of(buffer)] = executable_.constant_keys_.back().get();
      }
    }
    return keys;
  }

  /// An id that only equal contents share, or 0 before anything is written.
  std::uint64_t contents_of(int buffer, const core::Vector<ConstantKey*>& keys) const {
    if (is_kept(buffer)) return keys[position_of(buffer)] != nullptr ? keys[position_of(buffer)]->id : 0;
    const bool is_constant = buffer < std::ssize(inputs_) && inputs_[buffer]->constant_id != 0;
    return is_constant ? inputs_[buffer]->constant_id : core::unique_id();
  }

  /// The steps get new memory for all that they use, so they never write what another executable reads.
  void make(const core::Vector<int>& results) {
    const auto allocate = [&](int buffer) {
      if (!is_kept(buffer) || memory_of(buffer) != nullptr) return;
      memory_of(buffer) = std::make_shared<core::Buffer>(executable_.device_, commands_.bytes[buffer]);
    };
    for (const int buffer : results) allocate(buffer);
    core::Vector<int> is_needed(steps_.size(), 0);
    for (std::size_t which = steps_.size(); which-- > 0;) {
      for (const int buffer : steps_[which].written) {
        if (is_kept(buffer) && memory_of(buffer) != nullptr) is_needed[which] = 1;
      }
      if (is_needed[which] == 0) continue;
      for (const int buffer : steps_[which].buffers) allocate(buffer);
    }
    executable_.backend_.submit({}, [&](Stream stream) {
      for (std::size_t which = 0; which < steps_.size(); ++which) {
        if (is_needed[which] == 0) continue;
        const core::Vector<core::Pin> pins = pin(steps_[which].buffers);
        executable_.launch(steps_[which], {.supplied = supplied_, .stream = stream});
      }
    });
    // A graph may be launched on any stream, and must find the constants ready.
    executable_.backend_.synchronize();
  }

  Executable& executable_;
  const Commands& commands_ = executable_.commands_;
  const core::Vector<Step>& steps_ = commands_.setup;
  std::span<std::byte* const> supplied_;
  std::span<const core::Array* const> inputs_;
};

}  // namespace smelt::runtime
