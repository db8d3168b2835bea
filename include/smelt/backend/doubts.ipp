#pragma once

#include <algorithm>

#include "smelt/backend/doubts.hpp"
#include "smelt/core/mutex.hpp"

namespace smelt {
namespace backend {

struct Doubt {
  /// What the tensor is to the run, and so what a read does after a fault. The gravest comes first.
  enum class Role : std::uint8_t {
    result,       ///< It has no values, so every read throws.
    destination,  ///< It keeps its old values. A read throws unless the fault has been reported.
    descendant,   ///< It was made from those. The same, unless a result is there to tell.
  };

  bool has_failed() const { return verdict->is_final && verdict->flags != 0; }
  bool spoils() const { return role == Role::result && has_failed(); }
  bool is_over() const { return verdict->is_final && verdict->unreported == 0 && !spoils(); }

  std::shared_ptr<Verdict> verdict;
  Role role = Role::result;
};

using DoubtList = core::Vector<Doubt>;

}  // namespace backend

/// It never changes, so the thousands of tensors that a training step writes can share one.
struct core::Doubts {
  explicit Doubts(backend::DoubtList doubts) : list(std::move(doubts)) { count(1); }
  Doubts(const Doubts&) = delete;
  Doubts& operator=(const Doubts&) = delete;
  ~Doubts() { count(-1); }

  void count(int change) const {
    alive += change;
    for (const auto& [verdict, role] : list) {
      verdict->holders += change;
      if (role == backend::Doubt::Role::result) verdict->results += change;
    }
  }

  /// It guards every buffer's `doubts`. No one calls the driver while holding it.
  static Mutex& mutex() {
    static auto* const shared = new Mutex;
    return *shared;
  }

  static inline std::atomic<int> alive = 0;
  const backend::DoubtList list;
};

namespace backend {

using DoubtsHandle = std::shared_ptr<const core::Doubts>;

/// Leaves each verdict that still matters once, oldest first. Of those that have failed, each role keeps the first.
inline void prune(DoubtList& list) {
  std::sort(list.begin(), list.end(), [](const Doubt& a, const Doubt& b) {
    return std::pair(a.verdict->serial, a.role) < std::pair(b.verdict->serial, b.role);
  });
  DoubtList kept;
  bool has_failure[3] = {};
  for (Doubt& doubt : list) {
    if (doubt.is_over() || (!kept.empty() && kept.back().verdict == doubt.verdict)) continue;
    if (doubt.has_failed() && std::exchange(has_failure[static_cast<int>(doubt.role)], true)) continue;
    kept.push_back(std::move(doubt));
  }
  list = std::move(kept);
}

/// What is in doubt about any of the arrays, as far as the host knows without waiting.
inline DoubtList doubts_of(std::span<const core::Array* const> arrays) {
  DoubtList all;
  if (core::Doubts::alive == 0) return all;
  {
    const std::lock_guard lock(core::Doubts::mutex());
    core::Vector<const core::Doubts*> seen;
    for (const core::Array* array : arrays) {
      if (array->owner == nullptr || array->owner->doubts == nullptr) continue;
      DoubtsHandle& doubts = array->owner->doubts;
      if (std::find(seen.begin(), seen.end(), doubts.get()) != seen.end()) continue;
      if (std::ranges::all_of(doubts->list, [](const Doubt& doubt) { return doubt.is_over(); })) {
        doubts = nullptr;
        continue;
      }
      seen.push_back(doubts.get());
      all.insert(all.end(), doubts->list.begin(), doubts->list.end());
    }
  }
  prune(all);
  // If one run has not ended, the later ones are not worth asking about.
  for (const Doubt& doubt : all) {
    if (!doubt.verdict->is_final && !doubt.verdict->update(false)) break;
  }
  return all;
}

inline std::shared_ptr<Verdict> spoiler_in(const DoubtList& list) {
  const auto* const found = std::find_if(list.begin(), list.end(), [](const Doubt& doubt) { return doubt.spoils(); });
  return found != list.end() ? found->verdict : nullptr;
}

inline bool is_blank(const core::Array* array) {
  return array->owner != nullptr ? array->owner->is_blank : array->shape.numel() == 0;
}

/// Gives outputs their doubts: those `inherited` from what was read, and the writer's `own` verdict if it has one.
class DoubtWriter {
 public:
  DoubtWriter(DoubtList inherited, std::shared_ptr<Verdict> own)
      : inherited_(std::move(inherited)), own_(std::move(own)) {}

  void write(std::span<const core::Array* const> outputs) {
    if (own_ == nullptr && inherited_.empty() && core::Doubts::alive == 0) return;
    const std::lock_guard lock(core::Doubts::mutex());
    for (const core::Array* output : outputs) {
      if (output->owner == nullptr || output->shape.numel() == 0) continue;
      const core::Buffer& buffer = *output->owner;
      const bool is_whole = static_cast<std::size_t>(output->shape.numel() * size_of(output->dtype)) == buffer.bytes();
      const Case wanted{buffer.doubts, buffer.is_blank, is_whole, buffer.data() == nullptr};
      const auto* known = std::find_if(made_.begin(), made_.end(), [&](const auto& x) { return x.first == wanted; });
      if (known == made_.end()) known = &made_.emplace_back(wanted, make(wanted));
      buffer.doubts = known->second;
    }
  }

 private:
  struct Case {
    DoubtsHandle old;
    bool is_blank;
    bool is_whole;  // all of the buffer is written
    bool is_lent;

    bool operator==(const Case&) const = default;
  };

  DoubtsHandle make(const Case& output) const {
    DoubtList list = inherited_;
    const bool has_old = output.old != nullptr;
    if (has_old && !output.is_whole) list.insert(list.end(), output.old->list.begin(), output.old->list.end());
    const bool lacks_values =
        output.is_blank || (has_old && output.is_whole && spoiler_in(output.old->list) != nullptr);
    if (own_ != nullptr) list.push_back({own_, lacks_values ? Doubt::Role::result : Doubt::Role::destination});
    // The application may give its own memory new values unseen, so no error lasts there.
    for (Doubt& doubt : list) doubt.role = output.is_lent ? std::max(doubt.role, Doubt::Role::destination) : doubt.role;
    prune(list);
    return list.empty() ? nullptr : std::make_shared<const core::Doubts>(std::move(list));
  }

  DoubtList inherited_;
  std::shared_ptr<Verdict> own_;
  core::Vector<std::pair<Case, DoubtsHandle>> made_;
};

SMELT_INLINE void run_in_doubt(const Flow& flow, bool may_skip, core::FunctionRef<std::shared_ptr<Verdict>()> run) {
  DoubtList inherited = doubts_of(flow.inputs);
  if (const std::shared_ptr<Verdict> spoiler = may_skip ? spoiler_in(inherited) : nullptr) {
    // No later read would say that an assignment was not made.
    if (spoiler->unreported == 0 && !std::ranges::all_of(flow.outputs, is_blank)) {
      spoiler->suspects->report(spoiler->flags);
    }
    DoubtWriter({}, spoiler).write(flow.outputs);
  } else {
    for (Doubt& doubt : inherited) {
      if (doubt.role == Doubt::Role::destination) doubt.role = Doubt::Role::descendant;
    }
    DoubtWriter(std::move(inherited), run()).write(flow.outputs);
  }
  for (const core::Array* output : flow.outputs) {
    if (output->owner != nullptr && output->owner->is_blank) output->owner->is_blank = false;
  }
}

SMELT_INLINE void copy_doubts(const core::Array& destination, const core::Array* source) {
  DoubtWriter(source != nullptr ? doubts_of(std::array{source}) : DoubtList(), nullptr).write(std::array{&destination});
}

SMELT_INLINE bool is_spoiled(const core::Array& array) { return spoiler_in(doubts_of(std::array{&array})) != nullptr; }

SMELT_INLINE void blame(const core::Array& array, Culprits& culprits) {
  for (const auto& [verdict, role] : doubts_of(std::array{&array})) {
    if (!verdict->is_final) verdict->update(true);
    if (role == Doubt::Role::result) culprits.add(*verdict->suspects, verdict->flags);
    if (role == Doubt::Role::descendant && verdict->results != 0) continue;
    culprits.add(*verdict->suspects, verdict->unreported.exchange(0));
  }
}

}  // namespace backend

SMELT_INLINE void core::report_doubts(const Array& array) {
  backend::Culprits culprits;
  backend::blame(array, culprits);
  culprits.report();
}

}  // namespace smelt
