// A model, with the inputs that the command line gives or describes.
#pragma once

#include <smelt/io/onnx.hpp>

#include "commands.hpp"

namespace smelt::command {

/// `SYMBOL=N`.
std::pair<std::string, std::int64_t> parse_size(const std::string& text);
/// `[NAME=]2x3`, or with commas.
std::pair<std::string, Shape> parse_shape(const std::string& text);

class BoundModel {
 public:
  /// Reads the files. With a `trace`, an input that has no file becomes its argument, with a shape and no values.
  BoundModel(const ModelOptions& options, Device device, expr::Trace* trace = nullptr);

  const OnnxModel& model() const { return model_; }
  /// Imports the graph for these inputs.
  std::vector<AnyExpression> outputs() const;

 private:
  template <class Given>
  std::map<std::string, Given> bind(const std::vector<std::pair<std::string, Given>>& given, const char* flag) const;
  const OnnxTensorInfo* find_input(const std::string& name) const;
  std::pair<std::string, std::string> split_name(const std::string& text) const;
  AnyTensor read_input(const std::string& name, const std::string& file) const;
  void add_stand_ins(const ModelOptions& options, expr::Trace& trace);
  std::string list_inputs() const;

  std::string path_;
  OnnxModel model_;
  std::map<std::string, AnyExpression> inputs_;
  bool has_stand_ins_ = false;
};

/// The outputs for a command that neither runs nor compiles a plan.
std::vector<AnyExpression> described_outputs(const ModelOptions& options, Device device);

}  // namespace smelt::command
