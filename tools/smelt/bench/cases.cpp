#include "bench/cases.hpp"

#include <unistd.h>

#include <set>
#include <smelt/io/elements.hpp>

#include "bench/arithmetic.hpp"
#include "output.hpp"

namespace smelt::command {
namespace {

void require_room(const Field& field, double bytes) {
  const double memory = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (bytes > memory) field.fail("it comes to {:.4g} bytes, but this machine has {}", bytes, as_size(memory));
}

bool is_real(const Field& field) { return field.json().is_number_float() && !as_whole(field.number()); }

/// Reads one case. What it leaves out is taken from the top of the file.
class CaseReader {
 public:
  CaseReader(const Json& file, const Json& own, const std::string& place) : file_(file, place), own_(own, place) {}

  Case read() {
    own_.warn_of_others(
        {"name", "description", "preset", "op", "opset", "vars", "attrs", "inputs", "outputs", "bench"});
    const Variables attributes = merged("attrs");
    variables_ = merged("vars");
    variables_.insert(attributes.begin(), attributes.end());

    Case result{.name = own_["name"].text(), .place = own_.place(), .presets = read_presets(), .op = read_operator()};
    if (const auto opset = find("opset")) {
      if (opset->integer() < 1 || opset->integer() > INT32_MAX) opset->expected("a version of ai.onnx");
      result.options.opset = static_cast<int>(opset->integer());
    }
    for (const auto& [name, field] : attributes) {
      if (field.json().is_object()) {
        result.tensor_attributes.emplace(name, read_input(field, 0));
      } else {
        result.options.attributes.emplace(name, read_attribute(field));
      }
    }
    result.inputs = read_tensors(require("inputs"), true);
    if (const auto outputs = find("outputs")) result.outputs = read_tensors(*outputs, false);
    result.options.outputs = std::max(static_cast<int>(result.outputs.size()), 1);
    if (const auto bench = find("bench")) read_metrics(*bench, result);
    return result;
  }

 private:
  std::optional<Field> find(const std::string& name) const {
    return own_.find(name) ? own_.find(name) : file_.find(name);
  }
  Field require(const std::string& name) const { return find(name) ? *find(name) : own_[name]; }

  Variables merged(const std::string& section) const {
    Variables all;
    for (const std::optional<Field>& fields : {own_.find(section), file_.find(section)}) {
      if (!fields) continue;
      for (const auto& member : fields->members()) all.insert(member);
    }
    return all;
  }

  std::vector<std::string> read_presets() const {
    const std::optional<Field> preset = find("preset");
    if (!preset) return {};
    if (!preset->json().is_array()) return {preset->text()};
    std::vector<std::string> names;
    for (const Field& item : preset->items()) names.push_back(item.text());
    return names;
  }

  std::string read_operator() const {
    constexpr std::string_view domain = "ai.onnx.";
    const Field field = require("op");
    std::string name = field.text();
    if (name.starts_with(domain)) name.erase(0, domain.size());
    static const std::vector<std::string> known = onnx_operators();
    if (std::ranges::find(known, name) == known.end()) field.expected("an operator of ai.onnx that Smelt supports");
    return name;
  }

  /// Whole numbers are integers however they are spelt, since those also serve where an operator takes floats.
  static OnnxAttribute read_attribute(const Field& field) {
    const Json& value = field.json();
    if (value.is_boolean()) return std::int64_t{field.flag() ? 1 : 0};
    if (is_real(field)) return field.number();
    if (value.is_number()) return field.integer();
    if (value.is_string()) return field.text();
    const std::vector<Field> items = field.items();
    const auto each = [&]<class T>(T (Field::*read_item)() const) {
      std::vector<T> list;
      list.reserve(items.size());
      for (const Field& item : items) list.push_back((item.*read_item)());
      return list;
    };
    if (!items.empty() && items[0].json().is_string()) return each(&Field::text);
    for (const Field& item : items) {
      if (is_real(item)) return each(&Field::number);
    }
    return each(&Field::integer);
  }

  CaseTensors read_tensors(const Field& list, bool are_inputs) {
    CaseTensors tensors;
    for (const auto& [name, field] : list.members()) {
      if (field.json().is_null()) {
        tensors.emplace_back();
      } else if (are_inputs) {
        tensors.emplace_back(read_input(field, tensors.size()))->name = name;
      } else {
        field.warn_of_others({"dtype", "shape"});
        tensors.emplace_back(read_form(field))->name = name;
      }
    }
    return tensors;
  }

  CaseTensor read_form(const Field& field) {
    const DType dtype = read_dtype(field["dtype"], variables_);
    const Field shape = field["shape"];
    if (shape.items().size() > io::max_rank) shape.fail("it has more than {} axes", io::max_rank);
    std::vector<std::int64_t> extents;
    auto bytes = static_cast<double>(size_of(dtype));
    for (const Field& extent : shape.items()) {
      extents.push_back(read_integer(extent, variables_));
      if (extents.back() < 0) extent.fail("the extent {} is negative", extents.back());
      bytes *= static_cast<double>(std::max<std::int64_t>(extents.back(), 1));
    }
    require_room(shape, bytes_so_far_ += bytes);
    return {.dtype = dtype, .shape = extents};
  }

  /// Without a seed, its position keeps it from equalling another.
  CaseTensor read_input(const Field& field, std::size_t position) {
    field.warn_of_others({"dtype", "shape", "dist", "seed", "scale", "offset", "value", "data", "initializer"});
    CaseTensor tensor = read_form(field);
    tensor.is_initializer = field.find("initializer") && field["initializer"].flag();
    Filling& filling = tensor.filling;
    const std::optional<Field> data = field.find("data");
    const std::optional<Field> dist = field.find("dist");
    const std::string kind = dist ? dist->text() : "normal";
    if (data && (dist || field.find("value"))) field.fail("'data' cannot stand with 'dist' or 'value'");
    if (data || kind == "constant") {
      filling.kind = Filling::Kind::listed;
      filling.values = data ? read_data(*data, tensor) : std::vector{read_element(field["value"], tensor.dtype)};
      for (const char* name : {"scale", "offset"}) {
        if (field.find(name)) note("{}: it applies only to random values, and is ignored", field[name].place());
      }
      return tensor;
    }
    if (kind != "normal" && kind != "uniform") dist->expected("normal, uniform or constant");
    if (field.find("value")) field["value"].fail(R"(it needs "dist": "constant")");
    filling.kind = kind == "normal" ? Filling::Kind::normal : Filling::Kind::uniform;
    filling.seed = field.find("seed") ? read_integer(field["seed"], variables_) : position;
    if (const auto scale = field.find("scale")) filling.scale = read_number(*scale, variables_);
    if (const auto offset = field.find("offset")) filling.offset = read_number(*offset, variables_);
    return tensor;
  }

  std::vector<core::Number> read_data(const Field& data, const CaseTensor& tensor) const {
    data.warn_of_others({"kind", "value", "values"});
    const std::string kind = data["kind"].text();
    if (kind == "constant") return {read_element(data["value"], tensor.dtype)};
    if (kind != "values") data["kind"].expected("constant or values");
    std::vector<core::Number> values;
    for (const Field& item : data["values"].items()) values.push_back(read_element(item, tensor.dtype));
    if (std::ssize(values) != tensor.shape.numel()) {
      data["values"].fail("there are {}, but the shape {} has {}", values.size(), tensor.shape, tensor.shape.numel());
    }
    return values;
  }

  core::Number read_element(const Field& field, DType dtype) const {
    if (core::is_float(dtype)) return core::Number::of(dtype, read_number(field, variables_));
    const std::int64_t value = field.json().is_boolean() ? std::int64_t{field.flag()} : read_integer(field, variables_);
    const core::Number held = core::Number::of(dtype, value);
    if (held.integer != value) field.fail("{} does not fit in {}", value, dtype);
    return held;
  }

  void read_metrics(const Field& bench, Case& result) const {
    bench.warn_of_others({"primary", "metrics"});
    if (!bench.find("metrics")) return;
    for (const Field& metric : bench["metrics"].items()) {
      metric.warn_of_others({"type", "value"});
      std::string type = metric["type"].text();
      for (char& c : type) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
      const bool is_bandwidth = type == "bandwidth";
      if (!is_bandwidth && type != "flop" && type != "flops" && type != "gflops" && type != "tflops") {
        metric["type"].expected("bandwidth or flops");
      }
      std::optional<double>& amount = is_bandwidth ? result.bytes : result.flops;
      if (amount) metric.fail("there is a metric of this type already");
      amount = read_number(metric["value"], variables_);
      if (*amount < 0) metric["value"].fail("it comes to {}, which is negative", *amount);
      if (is_bandwidth) require_room(metric["value"], *amount);
    }
  }

  Field file_;
  Field own_;
  Variables variables_;
  double bytes_so_far_ = 0;
};

}  // namespace

std::vector<Case> read_cases(const std::string& path) {
  const Json document = read_json(path);
  const Field file(document, core::format("'{}'", path));
  const std::vector<Field> fields = file["cases"].items();
  file.warn_of_others({"cases", "description", "preset", "op", "opset", "vars", "attrs", "inputs", "outputs", "bench"});
  if (fields.empty()) file["cases"].fail("there are none");
  std::vector<Case> cases;
  std::set<std::string> names;
  for (const Field& field : fields) {
    const std::string name = field["name"].text();
    if (name.empty()) field["name"].fail("it is empty");
    if (!names.insert(name).second) field["name"].fail("an earlier case is also named '{}'", name);
    cases.push_back(
        CaseReader(document, field.json(), core::format("{}, case '{}'", file.place(), shortened(name))).read());
  }
  return cases;
}

}  // namespace smelt::command
