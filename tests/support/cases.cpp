#include "support/cases.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <smelt/io/safetensors.hpp>
#include <sstream>

#include "support/devices.hpp"
#include "support/folders.hpp"
#include "support/reference.hpp"

namespace cases {
namespace {

namespace sm = smelt;
using sm::DType;
using sm::core::Access;
using sm::core::ArrayHandle;

struct Case {
  std::map<std::string, ArrayHandle> inputs;
  std::vector<ArrayHandle> results;
};

std::map<std::string, Case> load_cases() {
  std::map<std::string, Case> all;
  for (const auto& file : std::filesystem::directory_iterator(in_repository("tests/ops/references"))) {
    const sm::TensorDict tensors = sm::load_safetensors(file.path(), {sm::Device::cpu()});
    const auto& arrays = sm::core::DictAccess::arrays(tensors);
    const auto descriptions = nlohmann::json::parse(tensors.metadata().at("cases"));
    for (const auto& [name, description] : descriptions.items()) {
      if (all.contains(name)) sm::core::fail("two families have a case named '{}'", name);
      Case& added = all[name];
      for (const auto& [input, key] : description.at("inputs").items()) added.inputs[input] = arrays.at(key);
      for (const auto& key : description.at("results")) added.results.push_back(arrays.at(key));
    }
  }
  return all;
}

const std::map<std::string, Case>& stored_cases() {
  static const std::map<std::string, Case> all = load_cases();
  return all;
}

Values values_of(const ArrayHandle& array) {
  return sm::core::with_element_type(array->dtype,
                                     [&]<class T>(T) { return Values(Access::make<sm::Tensor<T>>(array)); });
}

double rounded_to(DType type, double x) {
  return sm::core::with_element_type(type, [&]<class T>(T) { return static_cast<double>(static_cast<T>(x)); });
}

double roundoff_of(DType type) {
  return sm::core::with_element_type(type, []<class T>(T) {
    if constexpr (sm::FloatElement<T>) return roundoff<T>;
    return 0.0;
  });
}

enum class Layout { contiguous, offset, stepped, transposed };

/// A view with these values. The rest of its memory holds NaN, or an integer that is seldom a valid index.
ArrayHandle place(const Values& values, DType type, sm::Device device, Layout layout) {
  const int rank = values.shape.rank();
  const std::int64_t offset = layout == Layout::contiguous ? 0 : 3;
  const std::int64_t gap = layout == Layout::stepped ? 1 : 0;
  sm::Strides strides(rank);
  std::int64_t size = 1 + gap;
  for (int step = 0; step < rank; ++step) {
    const int axis = layout == Layout::transposed ? step : rank - 1 - step;
    strides[axis] = size;
    size = size * std::max<std::int64_t>(values.shape[axis], 1) + gap;
  }

  Values memory({size + 2 * offset}, std::vector(size + 2 * offset, sm::core::is_float(type) ? not_a_number : 101));
  auto next = values.elements.begin();
  for_each_point(values.shape, [&](const Point& point) {
    std::int64_t position = offset;
    for (int axis = 0; axis < rank; ++axis) position += point[axis] * strides[axis];
    memory.elements[position] = *next++;
  });
  return sm::core::with_element_type(type, [&]<class T>(T) -> ArrayHandle {
    if (layout == Layout::contiguous) return Access::array(Inputs(device).from<T>(values));
    sm::core::Array view = *Access::array(Inputs(device).from<T>(memory));
    view.data += offset * sizeof(T);
    view.shape = values.shape;
    view.strides = strides;
    return std::make_shared<const sm::core::Array>(std::move(view));
  });
}

/// "(Real x, I64 target)" gives x and target.
std::vector<std::string> names_in(std::string parameters) {
  std::ranges::replace_if(parameters, [](char c) { return c == '(' || c == ',' || c == ')'; }, ' ');
  std::istringstream words(parameters);
  std::vector<std::string> names;
  for (std::string type, name; words >> type >> name;) names.push_back(name);
  return names;
}

class StoredFeed final : public Feed {
 public:
  /// With an odd `turn` the inputs are views, of kinds that differ from input to input and from turn to turn.
  StoredFeed(const Case& stored, const char* parameters, sm::Device device, std::size_t turn)
      : stored_(stored), names_(names_in(parameters)), device_(device), turn_(turn) {
    for (const auto& [name, array] : stored.inputs) {
      if (std::ranges::count(names_, name) == 0) sm::core::fail("the call does not take the input '{}'", name);
    }
  }

  bool gives_views() const { return turn_ % 2 == 1; }

 private:
  ArrayHandle array(std::size_t position, DType type) const override {
    const std::string& name = names_.at(position);
    if (!stored_.inputs.contains(name)) sm::core::fail("the case has no input '{}'", name);
    const Values values = values_of(stored_.inputs.at(name));
    const auto layout = gives_views() ? static_cast<Layout>(1 + (turn_ / 2 + position) % 3) : Layout::contiguous;
    if (const Verdict held = same(mapped(values, [&](double x) { return rounded_to(type, x); }), values); !held) {
      sm::core::fail("{} cannot hold the input '{}': {}", type, name, held.complaint);
    }
    return place(values, type, device_, layout);
  }

  const Case& stored_;
  std::vector<std::string> names_;
  sm::Device device_;
  std::size_t turn_;
};

/// Integers, NaN and infinities must be exact. Arithmetic may be off by 32 roundings, in the coarser of its own type
/// and the reference's, of the result or of 1, which is the size of the inputs and so of what may have cancelled. A
/// narrow result is then rounded once.
Verdict compare(const ArrayHandle& actual, const ArrayHandle& expected, DType input_type) {
  const DType type = actual->dtype;
  if (!sm::core::is_float(type)) return same(values_of(actual), values_of(expected));
  const DType arithmetic = sm::core::arithmetic_type(sm::core::is_float(input_type) ? input_type : type);
  const double error = 32 * std::max(roundoff_of(arithmetic), expected->dtype == DType::f32 ? roundoff<float> : 0);
  const auto overflowed = [&](double x) { return std::isinf(rounded_to(type, x)) ? rounded_to(type, x) : x; };
  return near(values_of(actual), mapped(values_of(expected), overflowed),
              {error, error + (sm::core::is_narrow_float(type) ? roundoff_of(type) : 0)});
}

Verdict compare_all(const std::vector<ArrayHandle>& actual, const std::vector<ArrayHandle>& expected, DType type) {
  if (actual.size() != expected.size()) return {fmt::format("{} results, not {}", actual.size(), expected.size())};
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const Verdict verdict = compare(actual[i], expected[i], type);
    if (!verdict) return {fmt::format("in result {}, {}", i, verdict.complaint)};
  }
  return {};
}

}  // namespace

template <class T>
void Results::add_lazy(const sm::Lazy<T>& result) {
  if (!result.defined()) return;
  recorders_.emplace_back([result](sm::expr::Recording& recording) { sm::expr::record(recording, result); });
}

template void Results::add_lazy(const sm::Lazy<float>&);
template void Results::add_lazy(const sm::Lazy<double>&);
template void Results::add_lazy(const sm::Lazy<sm::Float16>&);
template void Results::add_lazy(const sm::Lazy<sm::BFloat16>&);
template void Results::add_lazy(I8);
template void Results::add_lazy(U8);
template void Results::add_lazy(I32);
template void Results::add_lazy(I64);
template void Results::add_lazy(Bool);

std::vector<ArrayHandle> Results::evaluate() const {
  sm::expr::Recording recording;
  for (const auto& record : recorders_) record(recording);
  std::vector<ArrayHandle> arrays(recorders_.size());
  sm::expr::evaluate(recording, arrays);
  return arrays;
}

// Each layout is another kernel, so the devices take turns: one gets views, and with the next type the other does.
void Checker::run_on_devices(DType type, const void* call, ErasedCall invoke) {
  const auto found = stored_cases().find(name_);
  if (found == stored_cases().end()) sm::core::fail("there is no case '{}': run tools/dev references", name_);
  std::size_t turn = types_run_++;
  for (const auto& [name, array] : found->second.inputs) turn += array->shape.numel() + array->shape.rank();
  for (const sm::Device device : test_devices()) {
    const StoredFeed feed(found->second, parameters_, device, turn++);
    Verdict verdict;
    try {
      const std::vector<ArrayHandle> results = invoke(call, feed).evaluate();
      verdict = compare_all(results, found->second.results, type);
    } catch (const sm::Error& error) {
      verdict = {error.what()};
    }
    if (verdict) continue;
    verdict_.complaint += fmt::format("'{}' in {} on {}{}: {}\n", name_, type, device,
                                      feed.gives_views() ? " from views" : "", verdict.complaint);
  }
}

std::vector<std::string> stored_names() {
  std::vector<std::string> names;
  names.reserve(stored_cases().size());
  for (const auto& [name, stored] : stored_cases()) names.push_back(name);
  return names;
}

}  // namespace cases
