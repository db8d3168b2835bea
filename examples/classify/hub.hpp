// Files of models on huggingface.co, or on the mirror that HF_ENDPOINT names.
#pragma once

#include <filesystem>
#include <string>

namespace classify {

/// The path of a model's file in the user's cache folder. The first call downloads it with curl.
std::filesystem::path fetch(const std::string& model, const std::string& file);

/// `load(fetch(model, file))`. A file that does not load, such as a proxy's error page, is not kept.
auto load_from_hub(const std::string& model, const std::string& file, const auto& load) {
  const std::filesystem::path path = fetch(model, file);
  try {
    return load(path.string());
  } catch (const std::runtime_error&) {
    std::error_code ignored;
    std::filesystem::remove(path, ignored);
    throw;
  }
}

}  // namespace classify
