// Reads TensorProto messages: first where each keeps its elements, and later the elements.
#pragma once

#include <algorithm>
#include <filesystem>

#include "smelt/core/text.hpp"
#include "smelt/io/onnx/packed_integers.hpp"
#include "smelt/io/onnx/wire.hpp"
#include "smelt/io/paged_elements.hpp"

namespace smelt::io::onnx {

/// A tensor of no more elements may well be a shape, so it stays on the host until a kernel needs it.
inline constexpr std::int64_t most_on_host = 64;

class WeightReader {
 public:
  WeightReader(const ModelFile& file, std::filesystem::path path) : file_(file), path_(std::move(path)) {}

  /// Checks that all elements are there, and allocates nothing for them.
  std::shared_ptr<Weight> locate(const Bytes& message) {
    const auto weight = std::make_shared<Weight>();
    const Record record = parse(message);
    weight->name = record.name;
    const std::optional<PackedType> packed = find_packed_type(record.type);
    if (!packed && !find_type(record.type)) {
      weight->unsupported_type = name_of_type(record.type);
      return weight;
    }
    weight->stored = {packed ? packed->dtype : *find_type(record.type), record.extents};
    const std::string part = core::format("the tensor '{}'", record.name);
    std::uint64_t bytes = checked_byte_count(file_, part, weight->stored);
    if (packed) {
      weight->bits = packed->bits;
      weight->shape = weight->stored.shape;
      weight->stored.shape = shape_of_bytes(weight->shape, packed->bits);
      bytes = weight->stored.shape.numel();
    }
    const auto require_count = [&](std::uint64_t held, std::uint64_t needed, const char* unit) {
      if (held == needed) return;
      file_.fail("{} of {} {} needs {} {}, but has {}", part, weight->stored.dtype, weight->stored.shape, needed, unit,
                 held);
    };
    if (record.is_external) {
      if (record.length) require_count(*record.length, bytes, "bytes");
      weight->stored.offset = record.offset;
      weight->external_path = find_external(part, record, bytes);
    } else if (!record.raw.empty()) {
      require_count(record.raw.size, bytes, "bytes");
      weight->stored.offset = record.raw.offset;
    } else {
      std::uint64_t count = 0;
      weight->listing = message;
      for_each_listed(*weight, [&](const void*) { ++count; });
      require_count(count, weight->stored.shape.numel(), "elements");
    }
    located_.push_back(weight);
    return weight;
  }

  /// Reads all that were located, each once and into the memory in which it stays.
  /// With `stay_on_disk`, a large one is read only when it is needed.
  void load(Device device, bool stay_on_disk) const {
    std::map<std::string, std::shared_ptr<const InputFile>> open_files;
    for (const std::shared_ptr<Weight>& weight : located_) {
      if (stay_on_disk && device.is_cpu() && can_stay_on_disk(*weight, open_files.size())) {
        const std::string path = weight->external_path.empty() ? path_.string() : weight->external_path;
        std::shared_ptr<const InputFile>& file = open_files[path];
        if (file == nullptr) file = std::make_shared<const InputFile>(path);
        weight->array = expr::freeze(
            PagedElements::array_in(file, weight->stored.offset, weight->stored.dtype, weight->stored.shape));
        continue;
      }
      const core::ArrayHandle host = read(*weight);
      weight->listing = {};
      weight->array = host->shape.numel() <= most_on_host ? host : expr::freeze(*contiguous_on(device, host));
    }
  }

 private:
  enum Field {
    dims = 1,
    data_type,
    float_data = 4,
    int32_data,
    int64_data = 7,
    name,
    raw_data,
    double_data,
    external_data = 13,
    data_location
  };

  struct Record {
    std::string name;
    std::int64_t type = 0;
    Integers extents;
    Bytes raw;
    bool is_external = false;
    std::string location;
    std::uint64_t offset = 0;
    std::optional<std::uint64_t> length;
  };

  static bool can_stay_on_disk(const Weight& weight, std::size_t open_files) {
    constexpr std::int64_t fewest_elements = 1 << 14;
    constexpr std::size_t most_open_files = 16;
    return weight.listing.empty() && weight.stored.dtype != DType::boolean &&
           weight.stored.shape.numel() >= fewest_elements && open_files < most_open_files;
  }

  Record parse(const Bytes& message) const {
    Record record;
    const auto add_extent = [&](std::int64_t extent) {
      if (record.extents.size() == max_rank) file_.fail("a tensor has more than {} axes", max_rank);
      record.extents.push_back(extent);
    };
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case dims: field.for_each_integer(add_extent); break;
        case data_type: record.type = field.integer(); break;
        case name: record.name = field.text(); break;
        case raw_data: record.raw = field.bytes(); break;
        case external_data: parse_entry(field.bytes(), record); break;
        case data_location: record.is_external = field.integer() == 1; break;
        default: break;
      }
    }
    return record;
  }

  void parse_entry(const Bytes& message, Record& record) const {
    std::string key;
    std::string value;
    for (Fields field(message); field.next();) {
      if (field.number() <= 2) (field.number() == 1 ? key : value) = field.text();
    }
    if (key == "location") record.location = value;
    if (key != "offset" && key != "length") return;
    const std::int64_t number = core::parse_integer(value).value_or(-1);
    if (number < 0) file_.fail("the {} of some external data is '{}', which is not from 0 to 2^63 - 1", key, value);
    (key == "offset" ? record.offset : record.length.emplace()) = number;
  }

  /// Links are followed before the folders are compared. Where the model is itself a link, as in a download cache, the
  /// folder in which it really lies counts too.
  std::string find_external(const std::string& part, const Record& record, std::uint64_t bytes) {
    namespace fs = std::filesystem;
    const auto refuse = [&](const std::string& cause) {
      file_.fail("the external data '{}' of {}: {}", record.location, part, cause);
    };
    const auto real = [&](const fs::path& path) {
      std::error_code error;
      fs::path resolved = fs::canonical(path, error);
      if (error) refuse(error.message());
      return resolved;
    };
    const fs::path relative = record.location;
    if (relative.empty() || record.location.find('\0') != std::string::npos) refuse("that is no path");
    if (relative.is_absolute() || *relative.lexically_normal().begin() == "..") {
      refuse("it is outside the model's folder");
    }
    const fs::path folder = real(path_.has_parent_path() ? path_.parent_path() : ".");
    const fs::path target = real(folder / relative);
    const bool is_within =
        std::mismatch(folder.begin(), folder.end(), target.begin(), target.end()).first == folder.end();
    if (!is_within && target.parent_path() != real(path_).parent_path()) {
      refuse("a link leads outside the model's folder");
    }

    // Tensors may share bytes, but not so often that a small file fills the memory.
    constexpr std::uint64_t most_reuse = 16;
    std::uint64_t size = 0;
    try {
      size = InputFile(target).size();
    } catch (const Error& error) {
      refuse(error.what());
    }
    if (record.offset > size || bytes > size - record.offset) {
      refuse(core::format("{} bytes at offset {} lie outside the file, which has {}", bytes, record.offset, size));
    }
    claimed_[target] += bytes;
    if (claimed_[target] / most_reuse > size) {
      refuse(core::format("the tensors in it overlap, and add up to over {} times its size", most_reuse));
    }
    return target;
  }

  /// Gives the address of each element. A 16-bit float is listed as its bits.
  static void for_each_listed(const Weight& weight, core::FunctionRef<void(const void*)> visit) {
    const DType dtype = weight.stored.dtype;
    const auto visit_float = [&](double real) {
      const auto narrow = static_cast<float>(real);
      visit(&narrow);
    };
    const auto visit_integer = [&](std::int64_t integer) {
      if (dtype == DType::boolean) integer = integer != 0 ? 1 : 0;
      visit(&integer);
    };
    for (Fields field(weight.listing); field.next();) {
      if (dtype == DType::f32) {
        if (field.number() == float_data) field.for_each_real<float>(visit_float);
      } else if (dtype == DType::f64) {
        if (field.number() == double_data) field.for_each_real<double>([&](double real) { visit(&real); });
      } else if (field.number() == (dtype == DType::i64 ? int64_data : int32_data)) {
        field.for_each_integer(visit_integer);
      }
    }
  }

  core::ArrayHandle read(const Weight& weight) const {
    if (!weight.external_path.empty()) return read_array(InputFile(weight.external_path), weight.stored);
    if (weight.listing.empty()) return read_array(file_, weight.stored);
    core::ArrayHandle array = core::allocate_array(weight.stored.dtype, weight.stored.shape, Device::cpu());
    const std::int64_t size = size_of(array->dtype);
    std::int64_t done = 0;
    for_each_listed(weight, [&](const void* element) { std::memcpy(array->data + size * done++, element, size); });
    return array;
  }

  const ModelFile& file_;
  std::filesystem::path path_;
  core::Vector<std::shared_ptr<Weight>> located_;
  std::map<std::string, std::uint64_t> claimed_;  // bytes, by external file
};

}  // namespace smelt::io::onnx
