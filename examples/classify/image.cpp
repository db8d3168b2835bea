#include "image.hpp"

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_FAILURE_USERMSG
#include <stb_image.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <smelt/core/error.hpp>

namespace classify {

Image load_image(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"), &std::fclose);
  if (file == nullptr) throw smelt::Error(fmt::format("cannot read '{}': {}", path, std::strerror(errno)));
  int width = 0;
  int height = 0;
  const std::unique_ptr<stbi_uc, void (*)(void*)> samples(
      stbi_load_from_file(file.get(), &width, &height, nullptr, Image::channels), &stbi_image_free);
  if (samples == nullptr) {
    const char* reason = stbi_failure_reason();
    throw smelt::Error(
        fmt::format("cannot read '{}' as a JPEG or PNG: {}", path, reason != nullptr ? reason : "it is damaged"));
  }
  return {width, height, {samples.get(), samples.get() + std::int64_t{width} * height * Image::channels}};
}

}  // namespace classify
