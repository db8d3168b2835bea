// A model that has passed its checks, with the imports made of it so far.
#pragma once

#include <algorithm>

#include "smelt/core/join.hpp"
#include "smelt/io/in_context.hpp"
#include "smelt/io/onnx/declared.hpp"
#include "smelt/io/onnx/import.hpp"
#include "smelt/io/onnx/linker.hpp"
#include "smelt/io/onnx/parser.hpp"

namespace smelt::io::onnx {

/// The weights are read last, so that no error waits for them.
inline Syntax read_model(const std::string& path, const OnnxOptions& options) {
  const ModelFile file(path);
  WeightReader weights(file, path);
  try {
    Syntax model = Parser(file, weights).parse_model();
    in_context(core::format("cannot read '{}'", path), [&] { Linker::link(model); });
    weights.load(options.device, options.weights_stay_on_disk);
    if (file.has_changed()) file.fail("the file changed while it was being read");
    return model;
  } catch (const protozero::end_of_buffer_exception&) {
    file.fail("the file is truncated or is no ONNX model: a field runs past the end of its message");
  } catch (const protozero::exception&) {
    file.fail("the file is corrupt or is no ONNX model: a field is malformed");
  }
}

class Model {
 public:
  Model(const std::string& path, const OnnxOptions& options, std::int64_t most_work)
      : path_(path), most_work_(most_work), syntax_(read_model(path, options)), pool_(options.device) {
    std::set<std::string_view> defaults;
    for (const auto& weight : syntax_.graph.initializers) defaults.insert(weight->name);
    for (const Port& port : syntax_.graph.inputs) {
      has_default_.push_back(defaults.contains(port.info.name));
      if (!has_default_.back()) inputs.push_back(port.info);
    }
    for (const Port& port : syntax_.graph.outputs) outputs.push_back(port.info);
  }

  std::vector<OnnxTensorInfo> inputs;
  std::vector<OnnxTensorInfo> outputs;

  Device device() const { return pool_.device(); }

  std::size_t output_index(const std::string& name) const {
    for (std::size_t position = 0; position < outputs.size(); ++position) {
      if (outputs[position].name == name) return position;
    }
    core::fail("'{}' has no output '{}', but has {}", path_, name, names_of(outputs));
  }

  std::vector<AnyExpression> call(const std::vector<AnyExpression>& given) const {
    if (given.size() != inputs.size()) {
      core::fail("'{}' takes {} inputs ({}), but got {}", path_, inputs.size(), names_of(inputs), given.size());
    }
    std::vector<AnyExpression> arguments(has_default_.size());
    for (std::size_t position = 0, next = 0; position < arguments.size(); ++position) {
      if (!has_default_[position]) arguments[position] = given[next++];
    }
    return apply(arguments);
  }

  std::vector<AnyExpression> call(const std::map<std::string, AnyExpression>& given) const {
    const core::Vector<Port>& ports = syntax_.graph.inputs;
    std::vector<AnyExpression> arguments(ports.size());
    for (const auto& [name, value] : given) {
      std::size_t position = 0;
      while (position < ports.size() && ports[position].info.name != name) ++position;
      if (position == ports.size()) core::fail("'{}' has no input '{}', but takes {}", path_, name, names_of(inputs));
      arguments[position] = value;
    }
    return apply(arguments);
  }

 private:
  static std::string names_of(const std::vector<OnnxTensorInfo>& tensors) {
    core::Vector<std::string> names;
    for (const OnnxTensorInfo& tensor : tensors) names.push_back(tensor.name);
    return names.empty() ? "none" : core::format("'{}'", fmt::join(names, "', '"));
  }

  static void require_as_declared(const OnnxTensorInfo& input, DType dtype, const Shape& shape) {
    if (dtype != input.dtype) core::fail("the input '{}' is of {}, but must be of {}", input.name, dtype, input.dtype);
    if (allows(input, shape)) return;
    core::fail("the input '{}' has the shape {}, but must have {}", input.name, shape, describe(*input.shape));
  }

  /// Takes an argument for each of the graph's inputs; an undefined one asks for the default.
  std::vector<AnyExpression> apply(const std::vector<AnyExpression>& arguments) const {
    const Import::Shapes shapes = Import::shapes_of(arguments);
    std::shared_ptr<const Import> import;
    in_context(core::format("cannot import '{}'", path_), [&] {
      for (std::size_t position = 0; position < arguments.size(); ++position) {
        const OnnxTensorInfo& input = syntax_.graph.inputs[position].info;
        if (shapes[position]) require_as_declared(input, arguments[position].dtype(), *shapes[position]);
        if (!shapes[position] && !has_default_[position]) core::fail("the input '{}' is missing", input.name);
      }
      import = find(arguments, shapes);
      if (import == nullptr) import = std::make_shared<const Import>(syntax_, pool_, arguments, shapes, most_work_);
    });
    remember(import);
    return import->apply(arguments);
  }

  /// Reading an argument may evaluate it, which is not done under the lock.
  std::shared_ptr<const Import> find(const std::vector<AnyExpression>& arguments, const Import::Shapes& shapes) const {
    core::Vector<std::shared_ptr<const Import>> candidates;
    {
      const std::lock_guard lock(mutex_);
      for (const auto& import : imports_) {
        if (import->shapes == shapes) candidates.push_back(import);
      }
    }
    Builder::Readings now;
    const auto still_holds = [&](const Builder::Readings::value_type& reading) {
      if (!now.contains(reading.first)) now.emplace(reading.first, snapshot(arguments[reading.first]));
      return bytes_of(*now.at(reading.first)) == bytes_of(*reading.second);
    };
    for (const auto& import : candidates) {
      if (std::ranges::all_of(import->readings, still_holds)) return import;
    }
    return nullptr;
  }

  void remember(const std::shared_ptr<const Import>& import) const {
    constexpr std::size_t most_imports = 64;
    {
      const std::lock_guard lock(mutex_);
      core::erase(imports_, import);
      imports_.push_back(import);
      if (imports_.size() <= most_imports) return;
      imports_.erase(imports_.begin());
    }
    pool_.forget_unused();
  }

  std::string path_;
  std::int64_t most_work_;
  Syntax syntax_;
  core::Vector<bool> has_default_;  // for each of the graph's inputs
  mutable ConstantPool pool_;
  mutable core::Mutex mutex_;
  mutable core::Vector<std::shared_ptr<const Import>> imports_;  // the last used last
};

}  // namespace smelt::io::onnx
