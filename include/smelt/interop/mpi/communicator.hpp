#pragma once

#include <mpi.h>

#include <exception>
#include <string_view>

#include "smelt/core/error.hpp"

namespace smelt::mpi {
namespace internal {

inline void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, text, &length);
  core::fail("{} failed: {}", call, std::string_view(text, length));
}

inline bool answer_of(int (*question)(int*)) {
  int answer = 0;
  question(&answer);
  return answer != 0;
}

/// MPI itself would end the process.
inline void require_running() {
  if (answer_of(MPI_Initialized) && !answer_of(MPI_Finalized)) return;
  core::fail("MPI is not running: keep an mpi::Environment for as long as it is used");
}

}  // namespace internal

/// Starts MPI, unless the application has, and ends it in turn. MPI can be started only once in a process.
class Environment {
 public:
  Environment() : owns_(!internal::answer_of(MPI_Initialized)) {
    if (!owns_) return;
    int provided = 0;
    internal::check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "MPI_Init_thread");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  }
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;

  // Ending MPI waits for the other ranks, which may be waiting for this one. A rank that fails leaves without that,
  // and mpirun stops them.
  ~Environment() {
    const bool is_failing = std::uncaught_exceptions() > exceptions_;
    if (owns_ && !is_failing && !internal::answer_of(MPI_Finalized)) MPI_Finalize();
  }

 private:
  bool owns_;
  int exceptions_ = std::uncaught_exceptions();
};

/// A group of processes. It does not own the handle, which must outlive the expressions and plans that use it.
class Communicator {
 public:
  explicit Communicator(MPI_Comm handle) : handle_(handle) {
    internal::require_running();
    if (handle == MPI_COMM_NULL) core::fail("mpi::Communicator: the handle is MPI_COMM_NULL");
    internal::check(MPI_Comm_rank(handle, &rank_), "MPI_Comm_rank");
    internal::check(MPI_Comm_size(handle, &size_), "MPI_Comm_size");
  }

  /// All the processes that mpirun has started.
  static Communicator world() { return Communicator(MPI_COMM_WORLD); }

  int rank() const { return rank_; }
  int size() const { return size_; }
  MPI_Comm handle() const { return handle_; }

  /// Waits until all ranks have called it.
  void barrier() const {
    internal::require_running();
    internal::check(MPI_Barrier(handle_), "MPI_Barrier");
  }

 private:
  MPI_Comm handle_;
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace smelt::mpi
