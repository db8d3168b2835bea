// Scheduled kernels, loaded on a device, with a place for every buffer between them.
#pragma once

#include "smelt/backend/backend.hpp"
#include "smelt/core/number.hpp"
#include "smelt/schedule/schedule.hpp"

namespace smelt::runtime {

class Executable {
 public:
  /// Buffers 0, 1, ... of the kernels are `supplied`. Work that depends on constants alone is done here, once.
  Executable(Device device, const std::vector<schedule::Lowered>& kernels, std::span<std::byte* const> supplied);

  std::int64_t workspace_bytes() const { return workspace_bytes_; }

  /// Queues the kernels. Without a workspace, one is borrowed from the device's pool. Threads may run at once.
  void run(std::span<std::byte* const> supplied, std::span<const core::Number> scalars, Stream stream = nullptr,
           std::byte* workspace = nullptr) const;

 private:
  struct Place {
    enum class Kind { unplaced, supplied, kept, workspace };

    Kind kind = Kind::unplaced;
    std::int64_t position = 0;  // in `supplied`, in `kept_`, or in the workspace
  };

  struct Step {
    backend::Entry entry = nullptr;
    backend::Grid grid = {};
    std::vector<int> buffers = {};
    std::vector<int> scalars = {};
    std::vector<DType> scalar_types = {};
  };

  Step load(const schedule::Launch& launch) const;
  void launch(const Step& step, std::span<std::byte* const> supplied, std::span<const core::Number> scalars,
              Stream stream, std::byte* workspace) const;
  void place_temporaries(const std::vector<std::int64_t>& bytes);

  Device device_;
  backend::Backend& backend_;
  std::vector<Step> steps_;
  std::vector<Place> places_;
  std::vector<std::unique_ptr<core::Buffer>> kept_;
  std::int64_t workspace_bytes_ = 0;
};

}  // namespace smelt::runtime

#ifndef SMELT_COMPILED
#include "smelt/runtime/executable.ipp"
#endif
