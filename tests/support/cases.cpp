#include "support/cases.hpp"

#include <algorithm>
#include <filesystem>
#include <functional>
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

using Named = std::map<std::string, ArrayHandle>;

struct Case {
  Named inputs;
  std::vector<ArrayHandle> results;
  Named backward_inputs;
  Named cotangents;  // by the result's place
  Named gradients;
};

std::map<std::string, Case> load_cases() {
  std::map<std::string, Case> all;
  for (const auto& file : std::filesystem::directory_iterator(in_repository("tests/ops/references"))) {
    const sm::TensorDict tensors = sm::load_safetensors(file.path(), {sm::Device::cpu()});
    const auto& arrays = sm::core::DictAccess::arrays(tensors);
    const auto named = [&](const nlohmann::json& keys) {
      Named found;
      for (const auto& [name, key] : keys.items()) found[name] = arrays.at(key);
      return found;
    };
    const auto descriptions = nlohmann::json::parse(tensors.metadata().at("cases"));
    for (const auto& [name, description] : descriptions.items()) {
      if (all.contains(name)) sm::core::fail("two families have a case named '{}'", name);
      Case& added = all[name];
      added.inputs = added.backward_inputs = named(description.at("inputs"));
      for (const auto& key : description.at("results")) added.results.push_back(arrays.at(key));
      if (!description.contains("backward")) continue;
      const auto& backward = description.at("backward");
      for (const auto& [input, array] : named(backward.at("inputs"))) added.backward_inputs[input] = array;
      added.cotangents = named(backward.at("cotangents"));
      added.gradients = named(backward.at("gradients"));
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
  StoredFeed(const Named& stored, const char* parameters, sm::Device device, std::size_t turn)
      : stored_(stored), names_(names_in(parameters)), device_(device), turn_(turn) {
    for (const auto& [name, array] : stored) {
      if (std::ranges::count(names_, name) == 0) sm::core::fail("the call does not take the input '{}'", name);
    }
  }

  bool gives_views() const { return turn_ % 2 == 1; }
  sm::Device device() const { return device_; }
  /// The tensor that the call got for an input.
  const ArrayHandle& given(const std::string& name) const { return given_.at(name); }

 private:
  ArrayHandle array(std::size_t position, DType type) const override {
    const std::string& name = names_.at(position);
    if (!stored_.contains(name)) sm::core::fail("the case has no input '{}'", name);
    const Values values = values_of(stored_.at(name));
    const auto layout = gives_views() ? static_cast<Layout>(1 + (turn_ / 2 + position) % 3) : Layout::contiguous;
    if (const Verdict held = same(mapped(values, [&](double x) { return rounded_to(type, x); }), values); !held) {
      sm::core::fail("{} cannot hold the input '{}': {}", type, name, held.complaint);
    }
    return given_[name] = place(values, type, device_, layout);
  }

  const Named& stored_;
  std::vector<std::string> names_;
  sm::Device device_;
  std::size_t turn_;
  mutable Named given_;
};

/// Integers, NaN and infinities must be exact. Arithmetic may be off by 32 roundings, in the coarser of its own type
/// and the reference's, of the result or of 1, which is the size of the inputs and so of what may have cancelled. A
/// narrower result is then rounded once.
Verdict compare(const ArrayHandle& actual, const ArrayHandle& expected, DType input_type) {
  const DType type = actual->dtype;
  if (!sm::core::is_float(type)) return same(values_of(actual), values_of(expected));
  const DType arithmetic = sm::core::arithmetic_type(sm::core::is_float(input_type) ? input_type : type);
  const double error = 32 * std::max(roundoff_of(arithmetic), expected->dtype == DType::f32 ? roundoff<float> : 0);
  const auto overflowed = [&](double x) { return std::isinf(rounded_to(type, x)) ? rounded_to(type, x) : x; };
  return near(values_of(actual), mapped(values_of(expected), overflowed),
              {error, error + (size_of(type) < size_of(arithmetic) ? roundoff_of(type) : 0)});
}

Verdict compare_all(const std::vector<ArrayHandle>& actual, const std::vector<ArrayHandle>& expected, DType type) {
  if (actual.size() != expected.size()) return {fmt::format("{} results, not {}", actual.size(), expected.size())};
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const Verdict verdict = compare(actual[i], expected[i], type);
    if (!verdict) return {fmt::format("in result {}, {}", i, verdict.complaint)};
  }
  return {};
}

/// Where a peer's gradient is NaN or infinite, that is an accident of its formula, and any value will do.
ArrayHandle excusing_specials(const ArrayHandle& actual, const ArrayHandle& expected) {
  Values values = values_of(actual);
  const Values reference = values_of(expected);
  for (std::size_t i = 0; i < std::min(values.elements.size(), reference.elements.size()); ++i) {
    if (!std::isfinite(reference.elements[i])) values.elements[i] = reference.elements[i];
  }
  return place(values, actual->dtype, sm::Device::cpu(), Layout::contiguous);
}

/// The gradients for those inputs that have the type `T`, from one backward pass.
template <class T>
Verdict compare_gradients_of(const sm::Lazy<double>& loss, const StoredFeed& feed, const Named& expected, DType type) {
  std::vector<std::string> names;
  std::vector<sm::Tensor<T>> variables;
  for (const auto& [name, gradient] : expected) {
    if (feed.given(name)->dtype != sm::dtype_of<T>) continue;
    names.push_back(name);
    variables.push_back(Access::make<sm::Tensor<T>>(feed.given(name)));
  }
  if (names.empty()) return {};
  const std::vector<ArrayHandle> gradients = Results(sm::grad(loss, variables)).evaluate();
  Verdict all;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const ArrayHandle& reference = expected.at(names[i]);
    const Verdict verdict = compare(excusing_specials(gradients[i], reference), reference, type);
    if (!verdict) all.complaint += fmt::format("in the gradient of {}, {}; ", names[i], verdict.complaint);
  }
  return all;
}

Verdict compare_gradients(const Results& results, const StoredFeed& feed, const Case& stored, DType type) {
  sm::Lazy<double> loss;
  for (const auto& [place, cotangent] : stored.cotangents) {
    const sm::Lazy<double> term = results.weighted_sum(std::stoul(place), values_of(cotangent), feed.device());
    loss = loss.defined() ? sm::Lazy(loss + term) : term;
  }
  const auto of = [&]<class T>(T) { return compare_gradients_of<T>(loss, feed, stored.gradients, type).complaint; };
  return {of(float{}) + of(double{}) + of(sm::Float16{}) + of(sm::BFloat16{})};
}

}  // namespace

struct Results::Result {
  std::function<void(sm::expr::Recording&)> record;
  std::function<sm::Lazy<double>(const Values&, sm::Device)> weighted_sum;
};

template <class T>
void Results::add_lazy(const sm::Lazy<T>& result) {
  if (!result.defined()) return;
  const auto record = [result](sm::expr::Recording& recording) { sm::expr::record(recording, result); };
  const auto weighted_sum = [result](const Values& weights, sm::Device device) -> sm::Lazy<double> {
    if constexpr (sm::FloatElement<T>) return sm::cast<double>(sm::sum(result * Inputs(device).from<T>(weights)));
    sm::core::fail("a result of {} has no gradient", sm::dtype_of<T>);
  };
  results_.push_back(std::make_shared<const Result>(Result{record, weighted_sum}));
}

sm::Lazy<double> Results::weighted_sum(std::size_t place, const Values& weights, sm::Device device) const {
  if (place >= results_.size()) sm::core::fail("there is no result {}", place);
  return results_[place]->weighted_sum(weights, device);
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
  for (const auto& result : results_) result->record(recording);
  std::vector<ArrayHandle> arrays(results_.size());
  sm::expr::evaluate(recording, arrays);
  return arrays;
}

// Each layout is another kernel, so the devices take turns: one gets views, and with the next type the other does.
void Checker::run_on_devices(DType type, const void* call, ErasedCall invoke) {
  const auto found = stored_cases().find(name_);
  if (found == stored_cases().end()) sm::core::fail("there is no case '{}': run tools/dev references", name_);
  const Case& stored = found->second;
  std::size_t turn = types_run_++;
  for (const auto& [name, array] : stored.inputs) turn += array->shape.numel() + array->shape.rank();
  const bool differentiates =
      sm::core::is_float(type) && !stored.gradients.empty() && !std::exchange(gradients_are_checked_, true);
  for (const sm::Device device : {test_devices().front(), test_devices().back()}) {
    const StoredFeed feed(stored.inputs, parameters_, device, turn);
    const StoredFeed backward_feed(stored.backward_inputs, parameters_, device, turn++);
    Verdict verdict;
    try {
      verdict = compare_all(invoke(call, feed).evaluate(), stored.results, type);
      if (verdict && differentiates)
        verdict = compare_gradients(invoke(call, backward_feed), backward_feed, stored, type);
    } catch (const sm::Error& error) {
      verdict = {error.what()};
    }
    if (verdict) continue;
    verdict_.complaint += fmt::format("'{}' in {} on {}{}: {}\n", name_, type, device,
                                      feed.gives_views() ? " from views" : "", verdict.complaint);
  }
}

Values first_result_of(const std::string& name) { return values_of(stored_cases().at(name).results.at(0)); }

std::vector<std::string> stored_names() {
  std::vector<std::string> names;
  names.reserve(stored_cases().size());
  for (const auto& [name, stored] : stored_cases()) names.push_back(name);
  return names;
}

Stored stored(const std::string& name) {
  const Case& found = stored_cases().at(name);
  Stored copy;
  for (const auto& [input, array] : found.inputs) copy.inputs.emplace(input, values_of(array));
  for (const ArrayHandle& result : found.results) copy.results.push_back(values_of(result));
  return copy;
}

}  // namespace cases
