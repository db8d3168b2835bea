// Makes a failing recipe as small as it can while it still fails.
#pragma once

#include "generated/generator.hpp"

namespace generated {

class Shrinker {
 public:
  Shrinker(Recipe recipe, sm::core::FunctionRef<bool(const Recipe&)> fails) : best_(std::move(recipe)), fails_(fails) {}

  Recipe run() {
    for (bool has_shrunk = true; has_shrunk && attempts_left_ > 0;) {
      has_shrunk = drop_steps();
      for (std::size_t list = 0; list < best_.steps.size() + 3; ++list) has_shrunk = lower_numbers(list) || has_shrunk;
    }
    return best_;
  }

 private:
  static Numbers& list_of(Recipe& recipe, std::size_t list) {
    if (list < 3) return list == 0 ? recipe.ending : list == 1 ? recipe.start : recipe.machine;
    return recipe.steps[list - 3];
  }

  /// The program's text, or nothing if it cannot be built. A change that leaves it as it was needs no run.
  static std::string normalize(Recipe& recipe) {
    Generator generator(sm::Device::cpu(), false);
    try {
      generator.follow(recipe);
      recipe = generator.recipe;
      return generator.program.source();
    } catch (const sm::Error&) {
      return "";
    }
  }

  bool adopt(Recipe recipe) {
    const std::string source = normalize(recipe);
    const bool is_same = !source.empty() && source == source_ && recipe.machine == best_.machine;
    if (!is_same && (attempts_left_-- <= 0 || !fails_(recipe))) return false;
    best_ = std::move(recipe);
    source_ = source;
    return !is_same;
  }

  bool drop_steps() {
    bool has_shrunk = false;
    for (std::size_t step = best_.steps.size(); step-- > 0;) {
      if (step >= best_.steps.size()) continue;
      Recipe shorter = best_;
      shorter.steps.erase(shorter.steps.begin() + step);
      has_shrunk = adopt(shorter) || has_shrunk;
    }
    return has_shrunk;
  }

  bool lower_numbers(std::size_t list) {
    constexpr std::size_t most_machine_choices = 8;
    bool has_shrunk = false;
    for (std::size_t place = 0; list < best_.steps.size() + 3 && place < list_of(best_, list).size(); ++place) {
      const std::int64_t number = list_of(best_, list)[place];
      if (list == 2 && place >= most_machine_choices) break;
      for (const std::int64_t lower : {std::int64_t{0}, number / 2, number - 1}) {
        if (lower < 0 || lower == number || (list == 2 && lower > 0)) continue;
        Recipe simpler = best_;
        list_of(simpler, list)[place] = lower;
        if (!adopt(simpler)) continue;
        has_shrunk = true;
        break;
      }
    }
    return has_shrunk;
  }

  Recipe best_;
  std::string source_;
  sm::core::FunctionRef<bool(const Recipe&)> fails_;
  int attempts_left_ = 300;
};

}  // namespace generated
