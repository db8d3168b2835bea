// All that a training run needs to go on, in one safetensors file. This header needs nlohmann-json.
#pragma once

#include <charconv>

#include "smelt/io/in_context.hpp"
#include "smelt/io/safetensors.hpp"
#include "smelt/nn.hpp"

namespace smelt {
namespace nn::internal {

template <FloatElement T>
void takes_optimizer_or_scheduler(const Optimizer<T>&);
void takes_optimizer_or_scheduler(const LRScheduler&);

/// One optimiser, or any number of optimisers and learning-rate schedulers in braces.
class Optimizers {
 public:
  template <class... Parts>
    requires requires(const Parts&... parts) { (internal::takes_optimizer_or_scheduler(parts), ...); }
  Optimizers(const Parts&... parts) {
    (add(parts), ...);
  }

  bool empty() const { return trainers_.empty() && schedulers_.empty(); }

  /// A module whose state dict is the checkpoint's tensors, or that loads `saved`.
  template <class Model>
  Module beside(const Model& model, TensorDict* saved = nullptr) const {
    const Module whole;
    whole.add("model", model);
    const Module list = whole.add("optimizers", Module());
    for (std::size_t i = 0; i < trainers_.size(); ++i) {
      Trainer& trainer = *trainers_[i];
      list.add(std::to_string(i),
               saved != nullptr ? trainer.state_for(*saved, fmt::format("optimizers.{}.", i)) : trainer.state());
    }
    const Module counts = whole.add("schedulers", Module());
    for (std::size_t i = 0; i < schedulers_.size(); ++i) counts.add(std::to_string(i), schedulers_[i]);
    return whole;
  }

 private:
  template <FloatElement T>
  void add(const Optimizer<T>& optimizer) {
    trainers_.push_back(optimizer.trainer_);
  }
  void add(const LRScheduler& scheduler) { schedulers_.push_back(scheduler.state_); }

  std::vector<std::shared_ptr<Trainer>> trainers_;
  std::vector<Module> schedulers_;
};

}  // namespace nn::internal

namespace io {

inline constexpr std::string_view own_prefix = "smelt.";
inline constexpr const char* version_key = "smelt.checkpoint_version";
inline constexpr const char* seed_key = "smelt.next_seed";
inline constexpr std::uint64_t checkpoint_version = 1;

inline std::uint64_t number_in(const std::map<std::string, std::string>& metadata, const char* key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) core::fail("it is not a checkpoint, since its metadata lacks {}", key);
  const std::string& text = found->second;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) core::fail("its {} is '{}', not a number", key, text);
  return number;
}

}  // namespace io

namespace functions {

/// Creates or replaces the file, whole or not at all. It also notes how far the default seeds have come.
template <std::derived_from<nn::Module> Model>
void save_checkpoint(const std::string& path, const Model& model, const nn::internal::Optimizers& optimizers = {},
                     const std::map<std::string, std::string>& metadata = {}) {
  for (const auto& [key, text] : metadata) {
    if (key.starts_with(io::own_prefix)) core::fail("cannot write '{}': the metadata key '{}' is reserved", path, key);
  }
  TensorDict tensors = optimizers.beside(model).state_dict();
  tensors.metadata() = metadata;
  tensors.metadata()[io::version_key] = std::to_string(io::checkpoint_version);
  tensors.metadata()[io::seed_key] = std::to_string(core::coming_seed);
  save_safetensors(path, tensors);
}

/// Restores the model, the optimisers, the schedulers and the default seeds, or throws and changes none, and gives the
/// metadata. Without optimisers and schedulers it restores the model alone.
template <std::derived_from<nn::Module> Model>
std::map<std::string, std::string> load_checkpoint(const std::string& path, const Model& model,
                                                   const nn::internal::Optimizers& optimizers = {}) {
  TensorDict tensors = load_safetensors(path, {.device = Device::cpu()});
  io::in_context(core::format("cannot load '{}'", path), [&] {
    if (const std::uint64_t version = io::number_in(tensors.metadata(), io::version_key);
        version != io::checkpoint_version) {
      core::fail("it is a checkpoint of version {}, but this Smelt reads {}", version, io::checkpoint_version);
    }
    const std::uint64_t seed = io::number_in(tensors.metadata(), io::seed_key);
    if (optimizers.empty()) {
      std::erase_if(core::DictAccess::arrays(tensors),
                    [](const auto& entry) { return !entry.first.starts_with("model."); });
    }
    optimizers.beside(model, &tensors).load_state_dict(tensors);
    if (!optimizers.empty()) core::coming_seed = seed;
  });
  std::erase_if(tensors.metadata(), [](const auto& entry) { return entry.first.starts_with(io::own_prefix); });
  return std::move(tensors.metadata());
}

}  // namespace functions
}  // namespace smelt
