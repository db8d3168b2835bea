#pragma once

#include <algorithm>

#include "smelt/core/print.hpp"

namespace smelt::core {

class ArrayPrinter {
 public:
  ArrayPrinter(const Array& array, std::string_view specification)
      : pin_(array.paged),
        host_(array.device.is_cpu() ? array : *copy_array(array, Device::cpu())),
        specification_(specification),
        abridged_(array.shape.numel() > most_in_full) {}

  std::string print() {
    if (host_.shape.numel() == 0) return "[]";
    await_elements(host_);
    print_block(0, 0);  // finds the widest element
    return print_block(0, 0);
  }

 private:
  static constexpr std::int64_t most_in_full = 1000;
  static constexpr std::int64_t edge = 3;

  std::string print_real(double value) const {
    return fmt::vformat(core::format("{{:{}}}", specification_.empty() ? ".6g" : specification_),
                        fmt::make_format_args(value));
  }

  std::string print_element(std::int64_t offset) {
    const std::string text = with_element_type(host_.dtype, [&]<class T>(T) {
      const T element = reinterpret_cast<const T*>(host_.data)[offset];
      if (FloatElement<T> || !specification_.empty()) return print_real(static_cast<double>(element));
      if constexpr (std::is_same_v<T, bool>) return std::string(element ? "true" : "false");
      return std::to_string(static_cast<std::int64_t>(element));
    });
    width_ = std::max(width_, text.size());
    return std::string(width_ - text.size(), ' ') + text;
  }

  std::string print_block(int axis, std::int64_t offset) {
    const int below = host_.shape.rank() - axis - 1;
    if (below < 0) return print_element(offset);
    const std::string separator = below == 0 ? ", " : "," + std::string(below, '\n').append(axis + 1, ' ');
    const std::int64_t extent = host_.shape[axis];
    std::string text = "[";
    for (std::int64_t index = 0; index < extent; ++index) {
      if (index > 0) text += separator;
      if (abridged_ && index == edge && extent > 2 * edge) {
        text += "..." + separator;
        index = extent - edge;
      }
      text += print_block(axis + 1, offset + index * host_.strides[axis]);
    }
    return text + "]";
  }

  Pin pin_;
  Array host_;
  std::string_view specification_;
  bool abridged_;
  std::size_t width_ = 0;
};

SMELT_INLINE std::string print_array(const Array& array, std::string_view specification) {
  return core::format("{} ({} {} on {})", ArrayPrinter(array, specification).print(), array.dtype, array.shape,
                      array.device);
}

}  // namespace smelt::core
