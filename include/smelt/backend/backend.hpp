// What the runtime asks of a device. A backend sees only finished code, never the compiler.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "smelt/backend/memory_pool.hpp"
#include "smelt/core/function_ref.hpp"

namespace smelt::backend {

struct Description {
  std::string model;
  int processors = 1;
  int major = 0;  // a GPU's compute capability, or a CPU's x86-64 level
  int minor = 0;
};

/// Code that is ready to run. It stays loaded for the life of the process.
using Entry = void*;

struct Grid {
  std::int64_t tasks = 1;
  int threads = 1;
  std::int64_t scratch_bytes = 0;  // for each task
  std::int64_t work = 0;           // roughly, scalar operations in all
};

class Backend : public core::Memory, protected MemoryPool::Source {
 public:
  const Description& description() const { return description_; }

  /// Loads PTX or an object file and finds the function `name` in it.
  virtual Entry load(const std::string& code, const std::string& name) = 0;
  /// Each argument is a pointer, or a number in the low bytes.
  virtual void launch(Entry entry, const Grid& grid, std::span<std::uint64_t> arguments, Stream stream) = 0;
  virtual void synchronize(Stream stream) = 0;
  virtual void clear(void* data, std::size_t bytes) = 0;
  /// The seconds that the device takes for what `launches` queues on the default stream.
  virtual double time(core::FunctionRef<void()> launches) = 0;

  void* allocate(std::size_t bytes) override { return pool_.take(bytes, nullptr); }
  void release(void* data, std::size_t bytes) noexcept override { pool_.give_back(data, bytes, nullptr); }
  MemoryPool& pool() { return pool_; }

 protected:
  Description description_;

 private:
  MemoryPool pool_{*this};
};

}  // namespace smelt::backend
