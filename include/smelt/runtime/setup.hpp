// An executable's work on constants alone. It runs only the launches whose results no other executable has.
#pragma once

#include "smelt/runtime/executable.hpp"
#include "smelt/runtime/shared_constants.hpp"

namespace smelt::runtime {

class Executable::Setup {
 public:
  Setup(Executable& executable, std::span<std::byte* const> supplied, std::span<const core::Array* const> inputs)
      : executable_(executable), supplied_(supplied), inputs_(inputs) {}

  /// Fills in those of the `used` buffers that are kept.
  void provide(const core::Vector<int>& used, const std::vector<std::int64_t>& bytes) {
    core::Vector<std::shared_ptr<core::Buffer>> provided(executable_.kept_.size());
    core::Vector<Recipe> missing;
    for (const int buffer : used) {
      if (!is_kept(buffer)) continue;
      Recipe recipe = recipe_of(buffer, bytes[buffer]);
      provided[position_of(buffer)] = SharedConstants::instance().find(recipe.words);
      if (provided[position_of(buffer)] == nullptr) missing.push_back(std::move(recipe));
    }
    if (!missing.empty()) make(missing, bytes);
    for (const Recipe& recipe : missing) {
      const std::int64_t position = position_of(recipe.buffers[0]);
      provided[position] = executable_.kept_[position];
      if (recipe.may_be_shared) SharedConstants::instance().add(recipe.words, provided[position]);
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

  core::Vector<Step> steps;

 private:
  struct Recipe {
    core::Vector<int> buffers = {};  // the result, and the other kept ones that its steps use
    core::Vector<int> steps = {};
    core::Words words = {};
    bool may_be_shared = true;
  };

  bool is_kept(int buffer) const { return executable_.places_[buffer].kind == Place::Kind::kept; }
  std::int64_t position_of(int buffer) const { return executable_.places_[buffer].position; }

  static int find(const core::Vector<int>& buffers, int buffer) {
    int place = 0;
    while (place < std::ssize(buffers) && buffers[place] != buffer) ++place;
    return place;
  }

  /// The steps that lead to a buffer, from the last back, in words that do not depend on the rest of the program.
  Recipe recipe_of(int result, std::int64_t bytes) const {
    Recipe recipe{.buffers = {result},
                  .words = {bytes, executable_.device_.is_cpu() ? -1 : executable_.device_.index()}};
    for (int which = static_cast<int>(steps.size()); which-- > 0;) {
      const Step& step = steps[which];
      bool is_needed = false;
      for (const int buffer : step.written)
        is_needed = is_needed || find(recipe.buffers, buffer) < std::ssize(recipe.buffers);
      if (!is_needed) continue;
      recipe.steps.push_back(which);
      recipe.words.insert(recipe.words.end(), {static_cast<std::int64_t>(step.code->id), step.grid.tasks});
      for (const core::Number size : step.sizes) recipe.words.push_back(size.bits());
      for (const int buffer : step.buffers) describe(buffer, recipe);
    }
    return recipe;
  }

  void describe(int buffer, Recipe& recipe) const {
    const auto [kind, position, tile_bytes] = executable_.places_[buffer];
    recipe.words.push_back(static_cast<int>(kind));
    if (kind == Place::Kind::kept) {
      recipe.words.push_back(find(recipe.buffers, buffer));
      if (recipe.words.back() == std::ssize(recipe.buffers)) recipe.buffers.push_back(buffer);
    } else if (kind == Place::Kind::supplied) {
      recipe.words.push_back(position < std::ssize(inputs_) ? static_cast<std::int64_t>(inputs_[position]->constant_id)
                                                            : 0);
      recipe.may_be_shared = recipe.may_be_shared && recipe.words.back() != 0;
    }
  }

  /// The steps get new memory for all that they use, so they never write what another executable reads.
  void make(const core::Vector<Recipe>& recipes, const std::vector<std::int64_t>& bytes) {
    core::Vector<int> is_needed(steps.size(), 0);
    for (const Recipe& recipe : recipes) {
      for (const int step : recipe.steps) is_needed[step] = 1;
      for (const int buffer : recipe.buffers) {
        std::shared_ptr<core::Buffer>& memory = executable_.kept_[position_of(buffer)];
        if (memory == nullptr) memory = std::make_shared<core::Buffer>(executable_.device_, bytes[buffer]);
      }
    }
    executable_.backend_.submit({}, [&](Stream stream) {
      for (std::size_t which = 0; which < steps.size(); ++which) {
        if (is_needed[which] == 0) continue;
        const core::Vector<core::Pin> pins = pin(steps[which].buffers);
        executable_.launch(steps[which], {.supplied = supplied_, .stream = stream});
      }
    });
    // A graph may be launched on any stream, and must find the constants ready.
    executable_.backend_.synchronize();
  }

  Executable& executable_;
  std::span<std::byte* const> supplied_;
  std::span<const core::Array* const> inputs_;
};

}  // namespace smelt::runtime
