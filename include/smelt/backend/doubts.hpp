// Takes a GPU's index fault to the tensors that it concerns, although the host does not wait for the run.
//
// A run that checks indices gets a verdict, which the host learns later. What the run writes is in doubt until then,
// and so is whatever is made from that. A read of a tensor waits for the verdicts behind it.
#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "smelt/backend/faults.hpp"
#include "smelt/core/array.hpp"
#include "smelt/core/function_ref.hpp"
#include "smelt/core/unique_id.hpp"

namespace smelt::backend {

/// Whether one run met a bad index. That of a captured run changes with each replay, and is final once the graph is
/// gone.
struct Verdict {
  virtual ~Verdict() = default;
  /// Brings the next three up to date. Unless it `waits`, it may give false and do nothing.
  virtual bool update(bool waits) = 0;

  std::atomic<std::uint64_t> flags = 0;
  std::atomic<std::uint64_t> unreported = 0;  // the flags of which no error has told
  std::atomic<bool> is_final = false;

  std::atomic<int> holders = 0;  // not zero while any tensor is in doubt by it,
  std::atomic<int> results = 0;  // and while one is that a fault would leave without values
  std::shared_ptr<const Culprits> suspects;
  const std::uint64_t serial = core::unique_id();
};

/// The tensors of a run.
struct Flow {
  std::span<const core::Array* const> inputs = {};
  std::span<const core::Array* const> outputs = {};
};

/// Calls `run`, which gives its own verdict or null, and passes that and the inputs' doubts on to the outputs. Where
/// it `may_skip` and an input is known to have no values, the run fails at once and is not made.
void run_in_doubt(const Flow& flow, bool may_skip, core::FunctionRef<std::shared_ptr<Verdict>()> run);

/// The same after a copy. One from the host has no `source`.
void copy_doubts(const core::Array& destination, const core::Array* source);

/// Whether the array is known to have no values. It does not wait.
bool is_spoiled(const core::Array& array);

/// Waits for the verdicts behind an array, and adds the operators of which a reader must be told.
void blame(const core::Array& array, Culprits& culprits);

}  // namespace smelt::backend

#ifndef SMELT_COMPILED
#include "smelt/backend/doubts.ipp"
#endif
