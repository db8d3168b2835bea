// The names under which perf and Nsight show kernels, such as smelt_contraction_conv2d_relu_3fa29c.
//
// Code is compiled and cached under its family's name alone, and gets the rest when it is loaded. So kernels with equal
// code compile once, and go by the operators of the first that is loaded.
#pragma once

#include "smelt/backend/cpu/perf_map.hpp"
#include "smelt/backend/devices.hpp"
#include "smelt/core/hash.hpp"
#include "smelt/ir/loop_ir.hpp"

namespace smelt::runtime {

/// It ends in a hash of the module, since profilers add up the kernels that share a name.
inline std::string symbol_for(const ir::Function& function, std::string_view module) {
  constexpr std::size_t longest = 72;
  std::string symbol = function.name;
  for (const std::string_view name : function.operators) {
    if (symbol.size() + name.size() >= longest) break;
    symbol += '_';
    for (const char c : name) {
      const bool is_plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
      symbol += is_plain ? c : '_';
    }
  }
  return core::format("{}_{:06x}", symbol, core::hash_bytes(module) >> 40);
}

/// The names of a kernel's parameters start with its own, and change with it.
inline std::string renamed(std::string_view ptx, std::string_view name, std::string_view symbol) {
  std::string result;
  for (std::size_t at = ptx.find(name); at != std::string_view::npos; at = ptx.find(name)) {
    result.append(ptx.substr(0, at)).append(symbol);
    ptx.remove_prefix(at + name.size());
  }
  result.append(ptx);
  return result;
}

/// Loads the function `name` of `code`, for profilers to know as `symbol`.
inline backend::Module load_as(const std::string& symbol, Device device, const std::string& code,
                               const std::string& name) {
  backend::Backend& backend = backend::backend_of(device);
  if (device.is_cuda()) return backend.load(renamed(code, name, symbol), symbol);
  const bool is_mapped = backend::cpu::wants_perf_map();
  const backend::Module module = backend.load(code, name);
  if (is_mapped) backend::cpu::add_to_perf_map(module, symbol);
  return module;
}

}  // namespace smelt::runtime
