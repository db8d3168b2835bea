#pragma once

#include <dlfcn.h>

#include <string>

#include "smelt/core/error.hpp"

namespace smelt::core {

/// A library opened at run time. Its symbols stay private to Smelt, and it is never closed.
class SharedLibrary {
 public:
  explicit SharedLibrary(std::string name)
      : name_(std::move(name)), handle_(dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) failure_ = dlerror();
  }

  bool is_open() const { return handle_ != nullptr; }
  const std::string& name() const { return name_; }
  /// Why the library did not open.
  const std::string& failure() const { return failure_; }

  void* find(const char* symbol) const { return dlsym(handle_, symbol); }

  /// Points `function` at `symbol`, or throws that the library is not `what` it was taken for.
  template <class Function>
  void bind(Function*& function, const char* symbol, const char* what) const {
    function = reinterpret_cast<Function*>(require(symbol, what));
  }

 private:
  void* require(const char* symbol, const char* what) const {
    void* address = find(symbol);
    if (address == nullptr) fail("{} is not {}: it has no {}", name_, what, symbol);
    return address;
  }

  std::string name_;
  void* handle_;
  std::string failure_;
};

/// The path from which the code at `address` was loaded.
inline std::string library_holding(const void* address) {
  Dl_info found{};
  return dladdr(address, &found) != 0 && found.dli_fname != nullptr ? found.dli_fname : "an unknown file";
}

}  // namespace smelt::core
