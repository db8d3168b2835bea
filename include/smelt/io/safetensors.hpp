// Safetensors files, which hold tensors by name. This header needs nlohmann-json.
#pragma once

#include "smelt/core/tensor_dict.hpp"
#include "smelt/io/safetensors_header.hpp"
#include "smelt/ops/creation.hpp"

namespace smelt {

/// All of the file's tensors, in memory of their own, and its metadata.
inline TensorDict load_safetensors(const std::string& path, const TensorOptions& options = {}) {
  const io::InputFile file(path);
  io::SafetensorsHeader header = io::read_safetensors_header(file);
  TensorDict tensors;
  core::DictAccess::set_path(tensors, path);
  tensors.metadata() = std::move(header.metadata);
  for (const auto& [name, stored] : header.tensors) {
    core::DictAccess::arrays(tensors).emplace(name, io::contiguous_on(options.device, io::read_array(file, stored)));
  }
  return tensors;
}

/// Creates or replaces the file, whole or not at all.
inline void save_safetensors(const std::string& path, const TensorDict& tensors) {
  const auto& by_name = core::DictAccess::arrays(tensors);
  std::vector<io::NamedArray> arrays(by_name.begin(), by_name.end());
  // With the widest types first, every tensor is aligned for readers that map the file.
  std::ranges::sort(arrays, {}, [](const auto& entry) {
    return std::pair(-size_of(entry.second->dtype), std::string_view(entry.first));
  });

  io::OutputFile file(path);
  io::write_safetensors_header(file, arrays, tensors.metadata());
  for (const auto& [name, array] : arrays) io::write_array(file, array);
  file.commit();
}

}  // namespace smelt
