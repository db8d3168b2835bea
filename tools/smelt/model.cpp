#include "model.hpp"

#include <smelt/core/text.hpp>
#include <smelt/io/npy.hpp>
#include <smelt/io/onnx/declared.hpp>

#include "conversion.hpp"
#include "output.hpp"

namespace smelt::command {
namespace {

using Sizes = std::map<std::string, std::int64_t>;

std::string describe(const OnnxTensorInfo& input) {
  if (!input.shape) return core::format("'{}' {}", input.name, input.dtype);
  return core::format("'{}' {} {}", input.name, input.dtype, io::onnx::describe(*input.shape));
}

/// Notes the sizes that the symbols of `input` have in `shape`, unless they have sizes already.
void learn_sizes(const OnnxTensorInfo& input, const Shape& shape, Sizes& sizes) {
  if (!input.shape || std::ssize(*input.shape) != shape.rank()) return;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (const std::string& symbol = (*input.shape)[axis].symbol; !symbol.empty()) sizes.emplace(symbol, shape[axis]);
  }
}

bool has_symbol(const OnnxModel& model, const std::string& symbol) {
  for (const OnnxTensorInfo& input : model.inputs()) {
    for (const OnnxExtent& extent : input.shape.value_or(std::vector<OnnxExtent>())) {
      if (extent.symbol == symbol) return true;
    }
  }
  return false;
}

/// The declared shape of `input`. Where that is open, the flags that would settle it are added to `wanted`.
Shape declared_shape(const OnnxTensorInfo& input, const Sizes& sizes, std::vector<std::string>& wanted) {
  const auto want = [&](const std::string& flag) {
    if (std::ranges::find(wanted, flag) == wanted.end()) wanted.push_back(flag);
  };
  std::vector<std::int64_t> extents;
  for (const auto& [size, symbol] : input.shape.value_or(std::vector<OnnxExtent>(1))) {
    if (size || sizes.contains(symbol)) {
      extents.push_back(size ? *size : sizes.at(symbol));
    } else {
      want(symbol.empty() ? core::format("--shape {}=SHAPE", input.name) : core::format("--size {}=N", symbol));
    }
  }
  return extents;
}

}  // namespace

std::pair<std::string, std::int64_t> parse_size(const std::string& text) {
  const std::size_t equals = text.rfind('=');
  const std::int64_t size = core::parse_integer(std::string_view(text).substr(equals + 1)).value_or(-1);
  if (equals == std::string::npos || equals == 0 || size < 0) core::fail("'{}' is not a size such as batch=8", text);
  return {text.substr(0, equals), size};
}

std::pair<std::string, Shape> parse_shape(const std::string& text) {
  const std::size_t equals = text.rfind('=');
  std::string list = text.substr(equals + 1);
  std::ranges::replace(list, ',', 'x');
  std::vector<std::int64_t> extents;
  for (std::string_view rest = list; !rest.empty();) {
    extents.push_back(core::parse_integer(core::take_until(rest, "x")).value_or(-1));
    if (extents.back() < 0) core::fail("'{}' is not a shape such as 8x3x224x224", text);
  }
  return {equals == std::string::npos ? "" : text.substr(0, equals), extents};
}

BoundModel::BoundModel(const ModelOptions& options, Device device, expr::Trace* trace)
    : path_(options.path), model_(load_onnx(path_, {.device = device, .weights_stay_on_disk = true})) {
  std::vector<std::pair<std::string, std::string>> files;
  files.reserve(options.files.size());
  for (const std::string& text : options.files) files.push_back(split_name(text));
  for (const auto& [name, file] : bind(files, "--input")) inputs_.emplace(name, read_input(name, file));
  if (trace != nullptr) add_stand_ins(options, *trace);
  for (const OnnxTensorInfo& input : model_.inputs()) {
    if (inputs_.contains(input.name)) continue;
    core::fail("no --input is given for '{}': {}", input.name, list_inputs());
  }
}

std::vector<AnyExpression> BoundModel::outputs() const {
  try {
    return model_.call_by_name(inputs_);
  } catch (const Error& error) {
    if (!has_stand_ins_ || std::string_view(error.what()).find("needs the values") == std::string_view::npos) throw;
    core::fail("the values of an input decide a shape, an axis or a branch, so give them with --input: {}",
               error.what());
  }
}

/// Those without a name go, in order, to the inputs that have nothing yet.
template <class Given>
std::map<std::string, Given> BoundModel::bind(const std::vector<std::pair<std::string, Given>>& given,
                                              const char* flag) const {
  std::map<std::string, Given> bound;
  for (const auto& [name, value] : given) {
    if (name.empty()) continue;
    if (inputs_.contains(name) || !bound.emplace(name, value).second) core::fail("the input '{}' is given twice", name);
  }
  auto next = model_.inputs().begin();
  for (const auto& [name, value] : given) {
    if (!name.empty()) continue;
    while (next != model_.inputs().end() && (inputs_.contains(next->name) || bound.contains(next->name))) ++next;
    if (next == model_.inputs().end()) core::fail("there is one {} too many: {}", flag, list_inputs());
    bound.emplace(next->name, value);
  }
  return bound;
}

const OnnxTensorInfo* BoundModel::find_input(const std::string& name) const {
  const auto found = std::ranges::find(model_.inputs(), name, &OnnxTensorInfo::name);
  return found != model_.inputs().end() ? &*found : nullptr;
}

/// Both names and paths may have an equals sign in them.
std::pair<std::string, std::string> BoundModel::split_name(const std::string& text) const {
  const std::size_t first = text.find('=');
  for (std::size_t equals = first; equals != std::string::npos; equals = text.find('=', equals + 1)) {
    if (find_input(text.substr(0, equals)) != nullptr) return {text.substr(0, equals), text.substr(equals + 1)};
  }
  if (first == std::string::npos || access(text.c_str(), F_OK) == 0) return {"", text};
  return {text.substr(0, first), text.substr(first + 1)};
}

AnyTensor BoundModel::read_input(const std::string& name, const std::string& file) const {
  const AnyTensor tensor = load_npy(file, {.device = Device::cpu()});
  const OnnxTensorInfo* const input = find_input(name);
  if (input == nullptr) return tensor.to(model_.device());
  // .npy has no bf16.
  const bool is_widened = input->dtype == DType::bf16 && tensor.dtype() == DType::f32;
  if ((tensor.dtype() != input->dtype && !is_widened) || !io::onnx::allows(*input, tensor.shape())) {
    core::fail("'{}' holds {} {}, but the input of '{}' is {}", file, tensor.dtype(), tensor.shape(), path_,
               describe(*input));
  }
  return (is_widened ? converted(tensor, DType::bf16) : tensor).to(model_.device());
}

void BoundModel::add_stand_ins(const ModelOptions& options, expr::Trace& trace) {
  std::vector<std::pair<std::string, Shape>> given;
  given.reserve(options.shapes.size());
  for (const std::string& text : options.shapes) given.push_back(parse_shape(text));
  const std::map<std::string, Shape> shapes = bind(given, "--shape");
  for (const auto& [name, shape] : shapes) {
    if (find_input(name) == nullptr) core::fail("--shape: there is no input '{}': {}", name, list_inputs());
  }

  Sizes sizes;
  for (const OnnxTensorInfo& input : model_.inputs()) {
    if (inputs_.contains(input.name)) learn_sizes(input, inputs_.at(input.name).shape(), sizes);
    if (shapes.contains(input.name)) learn_sizes(input, shapes.at(input.name), sizes);
  }
  for (const std::string& text : options.sizes) {
    const auto [symbol, size] = parse_size(text);
    if (!has_symbol(model_, symbol)) core::fail("--size: no input has the size '{}': {}", symbol, list_inputs());
    if (const std::int64_t known = sizes.emplace(symbol, size).first->second; known != size) {
      core::fail("--size: '{}' is given both as {} and as {}", symbol, known, size);
    }
  }

  std::vector<std::string> wanted;
  for (const OnnxTensorInfo& input : model_.inputs()) {
    if (inputs_.contains(input.name)) continue;
    const Shape shape = shapes.contains(input.name) ? shapes.at(input.name) : declared_shape(input, sizes, wanted);
    shape.numel();
    const core::Array example{nullptr, nullptr, input.dtype, model_.device(), shape, core::contiguous_strides(shape)};
    inputs_.emplace(input.name, core::Access::make<AnyTensor>(trace.add_tensor(example)));
    has_stand_ins_ = true;
  }
  if (!wanted.empty()) core::fail("{}; give {}, or examples with --input", list_inputs(), joined(wanted, " "));
}

std::string BoundModel::list_inputs() const {
  std::vector<std::string> all;
  for (const OnnxTensorInfo& input : model_.inputs()) all.push_back(describe(input));
  return core::format("'{}' takes {}", path_, all.empty() ? "no input" : joined(all));
}

std::vector<AnyExpression> described_outputs(const ModelOptions& options, Device device) {
  expr::Trace trace;
  return BoundModel(options, device, &trace).outputs();
}

}  // namespace smelt::command
