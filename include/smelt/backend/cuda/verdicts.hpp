// Brings the fault flags of a GPU's runs to the host, and keeps each fault until someone has been told of it.
//
// An ordinary run's flags lie in its workspace, and a copy to pinned memory follows its kernels. A captured run has
// flags of its own for as long as its graph lives, which are read only when the host waits anyway.
#pragma once

#include <algorithm>

#include "smelt/backend/backend.hpp"
#include "smelt/backend/cuda/pinned_memory.hpp"

namespace smelt::backend::cuda {

class Verdicts {
 public:
  Verdicts(Backend& backend, const Context& context) : backend_(backend), context_(context), api_(context.api) {}

  /// Allocates now, so that a run need not. It all stays for the life of the process.
  void prepare() {
    const std::lock_guard lock(preparing_);
    if (is_prepared_) return;
    constexpr std::size_t bytes = most_captured * sizeof(core::FaultFlags);
    captured_flags_.emplace(backend_, bytes);
    backend_.clear(captured_flags_->data(), bytes);
    backend_.synchronize();
    const std::lock_guard lists(mutex_);
    add_mailboxes();
    auto* const flags = reinterpret_cast<core::FaultFlags*>(captured_flags_->data());
    for (std::size_t i = 0; i < most_captured; ++i) free_flags_.push_back(flags + i);
    is_prepared_ = true;
  }

  /// See `Backend::run_checked`.
  std::shared_ptr<Verdict> watch(const Queue& queue, core::FaultFlags* flags, std::shared_ptr<const Culprits> suspects,
                                 core::FunctionRef<void(core::FaultFlags*)> work) {
    const auto record = std::make_shared<Record>(*this, queue.identity);
    record->suspects = std::move(suspects);
    if (queue.is_captured) flags = open_captured(record);
    api_.check(api_.cuMemsetD8Async(address(flags), 0, sizeof flags->latest, queue.stream), "clearing memory");
    work(flags);
    if (queue.is_captured) return record;

    const std::lock_guard lock(mutex_);
    sweep();
    if (free_mailboxes_.empty()) add_mailboxes();
    Mailbox* const mailbox = free_mailboxes_.back();
    mailbox->fence.extend(context_, queue.stream, [&] {
      api_.check(api_.cuMemcpyDtoHAsync_v2(mailbox->word, address(flags), sizeof flags->latest, queue.stream),
                 "reading the index faults");
    });
    free_mailboxes_.pop_back();
    record->mailbox = mailbox;
    open_.push_back(record);
    return record;
  }

  enum class Faults { all, unheld };

  /// Adds the operators behind the faults of this thread's runs that have ended: all, or those that no tensor holds.
  void blame(Faults wanted, Culprits& culprits) {
    if (!is_prepared_) return;
    std::unique_lock lock(mutex_);
    sweep();
    const core::Vector<std::shared_ptr<Record>> records = open_;
    lock.unlock();
    for (const auto& record : records) {
      const bool is_wanted = record->thread == this_thread() && (wanted == Faults::all || record->holders == 0);
      if (record->mailbox == nullptr && (is_wanted || record->graph.graphs == 0)) record->update(true);
      if (is_wanted) culprits.add(*record->suspects, record->unreported.exchange(0));
    }
  }

  /// For the process' exit. It calls no driver, so it knows only of the runs whose end the host has seen.
  void warn_of_unreported() {
    const std::lock_guard lock(mutex_);
    for (const auto& record : open_) warn(*record);
  }

 private:
  static constexpr std::size_t most_captured = 1 << 14;
  static constexpr std::size_t most_unreported = 64;

  /// Where a run's flags arrive.
  struct Mailbox {
    std::uint64_t* word = nullptr;
    EventFence fence;
  };

  struct Record final : Verdict {
    Record(Verdicts& verdicts, const void* identity) : owner(verdicts), stream(identity) {}

    bool update(bool waits) override {
      if (is_final) return true;
      if (mailbox == nullptr) {
        if (waits) owner.read_captured(*this);
        return true;
      }
      if (waits) mailbox->fence.wait();
      const std::lock_guard lock(owner.mutex_);
      return owner.receive(*this);
    }

    Verdicts& owner;
    const void* stream;
    std::uint64_t thread = this_thread();
    Mailbox* mailbox = nullptr;  // null for a captured run, which has the next two instead
    core::FaultFlags* own_flags = nullptr;
    core::Block graph;
  };

  /// The system's ids of threads come back too soon.
  static std::uint64_t this_thread() {
    thread_local const std::uint64_t id = core::unique_id();
    return id;
  }

  static void warn(const Record& record) {
    Culprits culprits;
    culprits.add(*record.suspects, record.unreported);
    if (culprits.empty()) return;
    core::log(core::LogLevel::info, "an evaluation on {} failed, and nothing read its results: {}",
              record.owner.context_.device, culprits.message());
  }

  core::FaultFlags* open_captured(const std::shared_ptr<Record>& record) {
    std::unique_lock lock(mutex_);
    // A capture cannot read the flags of a graph that is gone. It takes them over, with any fault that is left in them.
    for (auto* old = open_.begin(); old != open_.end() && free_flags_.empty(); ++old) {
      if ((*old)->mailbox == nullptr && (*old)->graph.graphs == 0) close_captured(**old);
    }
    if (free_flags_.empty()) {
      core::fail("cannot capture over {} evaluations that check indices on {}: destroy some graphs", most_captured,
                 context_.device);
    }
    record->own_flags = free_flags_.back();
    free_flags_.pop_back();
    ++record->graph.graphs;  // or another thread might take it for gone before the graph holds it
    open_.push_back(record);
    lock.unlock();
    const std::unique_ptr<core::Block, void (*)(core::Block*)> held(&record->graph,
                                                                    [](core::Block* block) { --block->graphs; });
    backend_.submit(std::array{Use{&record->graph, false}}, [](Stream) {});
    return record->own_flags;
  }

  void read_captured(Record& record) {
    const bool is_gone = record.graph.graphs == 0;
    core::Array on_device;
    on_device.data = reinterpret_cast<std::byte*>(record.own_flags);
    core::FaultFlags seen;
    backend_.inspect(&seen, on_device, sizeof seen);
    std::unique_lock lock(mutex_);
    if (record.is_final) return;
    record.flags = seen.latest;
    record.unreported |= seen.sticky;
    lock.unlock();
    if (seen.sticky != 0) {
      backend_.clear(on_device.data + offsetof(core::FaultFlags, sticky), sizeof seen.sticky);
      backend_.synchronize();
    }
    lock.lock();
    if (is_gone) close_captured(record);
  }

  // The rest need `mutex_` to be held.

  void close_captured(Record& record) {
    if (!record.is_final.exchange(true)) free_flags_.push_back(record.own_flags);
  }

  void add_mailboxes() {
    constexpr std::size_t count = 2048;  // more runs than the driver lets a host queue
    auto* const words = static_cast<std::uint64_t*>(allocate_pinned(context_, count * sizeof(std::uint64_t)));
    if (words == nullptr) core::fail("out of pinned memory on the host of {}", context_.device);
    mailboxes_.push_back(std::make_unique<Mailbox[]>(count));
    for (std::size_t i = 0; i < count; ++i) {
      mailboxes_.back()[i].word = words + i;
      free_mailboxes_.push_back(&mailboxes_.back()[i]);
    }
  }

  bool receive(Record& record) {
    if (record.is_final) return true;
    if (!record.mailbox->fence.has_passed()) return false;
    record.unreported = record.flags = *record.mailbox->word;
    record.is_final = true;
    free_mailboxes_.push_back(record.mailbox);
    return true;
  }

  /// Receives what has arrived, and forgets the runs about which there is nothing left to tell.
  void sweep() {
    core::Vector<const void*> busy;
    std::size_t failures = 0;
    for (const auto& record : open_) {
      const bool may_have_ended = std::find(busy.begin(), busy.end(), record->stream) == busy.end();
      if (record->mailbox != nullptr && may_have_ended && !receive(*record)) busy.push_back(record->stream);
      if (record->is_final && record->unreported != 0) ++failures;
    }
    core::erase_if(open_, [&](const std::shared_ptr<Record>& record) {
      if (!record->is_final || record->unreported == 0) return record->is_final.load();
      if (failures <= most_unreported) return false;
      --failures;
      warn(*record);
      return true;
    });
  }

  Backend& backend_;
  const Context& context_;
  const Driver& api_;
  core::Mutex preparing_;
  std::atomic<bool> is_prepared_ = false;
  std::optional<core::Buffer> captured_flags_;
  core::Mutex mutex_;
  core::Vector<std::unique_ptr<Mailbox[]>> mailboxes_;
  core::Vector<Mailbox*> free_mailboxes_;
  core::Vector<core::FaultFlags*> free_flags_;
  core::Vector<std::shared_ptr<Record>> open_;  // oldest first
};

}  // namespace smelt::backend::cuda
