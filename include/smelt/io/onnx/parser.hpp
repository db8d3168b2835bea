// Parses a ModelProto. Each enumeration has the numbers of one message's fields in onnx.proto.
#pragma once

#include "smelt/io/onnx/weights.hpp"

namespace smelt::io::onnx {

class Parser {
 public:
  Parser(const ModelFile& file, WeightReader& weights) : file_(file), weights_(weights) {}

  Syntax parse_model() {
    enum { graph = 7, opset_import, functions = 25 };
    Syntax model;
    bool has_graph = false;
    bool has_opsets = false;
    for (Fields field(file_.all()); field.next();) {
      if (field.number() == graph) model.graph = parse_graph(field.bytes(), 0);
      if (field.number() == opset_import) parse_opset(field.bytes(), model.opset);
      if (field.number() == functions) parse_function(field.bytes(), model);
      has_graph |= field.number() == graph;
      has_opsets |= field.number() == opset_import;
    }
    if (!has_graph || !has_opsets) {
      file_.fail("the file is truncated or is no ONNX model: it has no {}", has_graph ? "opset" : "graph");
    }
    return model;
  }

 private:
  static bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

  static std::string qualified(const std::string& domain, const std::string& name, const std::string& overload) {
    return (is_standard(domain) ? name : domain + "." + name) + (overload.empty() ? "" : ":" + overload);
  }

  /// A part of two bytes takes hundreds in memory, so their number is limited.
  Bytes part(const Fields& field) {
    constexpr std::int64_t most_parts = 2'000'000;
    if (++parts_ > most_parts) file_.fail("it has more than {} nodes, attributes, names and axes", most_parts);
    return field.bytes();
  }

  void parse_opset(const Bytes& message, std::int64_t& opset) const {
    enum { domain = 1, version };
    bool is_wanted = true;
    std::int64_t number = 0;
    for (Fields field(message); field.next();) {
      if (field.number() == domain) is_wanted = is_standard(field.text());
      if (field.number() == version) number = field.integer();
    }
    if (!is_wanted) return;
    if (number < 1 || number > newest_opset) {
      file_.fail("its opset is {}, which is not supported: the newest that Smelt knows is {}", number, newest_opset);
    }
    opset = number;
  }

  Body parse_graph(const Bytes& message, int depth) {
    enum { node = 1, initializer = 5, input = 11, output, sparse_initializer = 15 };
    if (depth > deepest_nesting) file_.fail("its graphs are nested more than {} deep", deepest_nesting);
    Body body;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case node: body.nodes.push_back(parse_node(part(field), depth)); break;
        case initializer: body.initializers.push_back(weights_.locate(part(field))); break;
        case input: body.inputs.push_back(parse_port(part(field))); break;
        case output: body.outputs.push_back(parse_port(part(field))); break;
        case sparse_initializer: body.initializers.push_back(parse_sparse(part(field))); break;
        default: break;
      }
    }
    return body;
  }

  /// Only its name is of use.
  std::shared_ptr<Weight> parse_sparse(const Bytes& message) {
    enum { values = 1 };
    auto weight = std::make_shared<Weight>();
    for (Fields field(message); field.next();) {
      if (field.number() == values) weight->name = weights_.locate(part(field))->name;
    }
    weight->unsupported_type = "sparse tensor";
    return weight;
  }

  void parse_function(const Bytes& message, Syntax& model) {
    enum { name = 1, input = 4, output, node = 7, opset_import = 9, domain, attribute_proto, overload = 13 };
    Function function;
    std::string own_domain;
    std::string own_name;
    std::string own_overload;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case name: own_name = part(field).read(); break;
        case input: function.body.inputs.push_back({{std::string(part(field).read())}}); break;
        case output: function.body.outputs.push_back({{std::string(part(field).read())}}); break;
        case node: function.body.nodes.push_back(parse_node(part(field), 0)); break;
        case opset_import: parse_opset(field.bytes(), function.opset); break;
        case domain: own_domain = field.text(); break;
        case attribute_proto: function.defaults.push_back(parse_attribute(part(field), 0)); break;
        case overload: own_overload = field.text(); break;
        default: break;
      }
    }
    const std::string type = qualified(own_domain, own_name, own_overload);
    if (!model.functions.emplace(type, std::move(function)).second)
      file_.fail("it defines the function {} twice", type);
  }

  Node parse_node(const Bytes& message, int depth) {
    enum { input = 1, output, name, op_type, attribute, domain = 7, overload };
    Node node;
    std::string own_domain;
    std::string own_overload;
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case input: node.inputs.emplace_back(part(field).read()); break;
        case output: node.outputs.emplace_back(part(field).read()); break;
        case name: node.name = field.text(); break;
        case op_type: node.type = field.text(); break;
        case attribute: node.attributes.push_back(parse_attribute(part(field), depth)); break;
        case domain: own_domain = field.text(); break;
        case overload: own_overload = field.text(); break;
        default: break;
      }
    }
    if (node.type.empty()) file_.fail("the node '{}' names no operator", node.name);
    node.type = qualified(own_domain, node.type, own_overload);
    return node;
  }

  Attribute parse_attribute(const Bytes& message, int depth) {
    enum { name = 1, f, i, s, t, g, floats, ints, strings, type = 20, ref_attr_name };
    enum { float_type = 1, int_type, string_type };
    Attribute attribute;
    std::int64_t kind = 0;
    const auto add_real = [&](double real) { attribute.reals.push_back(real); };
    const auto add_integer = [&](std::int64_t integer) { attribute.integers.push_back(integer); };
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case name: attribute.name = field.text(); break;
        case f:
        case floats: field.for_each_real<float>(add_real); break;
        case i:
        case ints: field.for_each_integer(add_integer); break;
        case s:
        case strings: attribute.texts.emplace_back(part(field).read()); break;
        case t: attribute.tensor = weights_.locate(part(field)); break;
        case g: attribute.body = std::make_shared<Body>(parse_graph(part(field), depth + 1)); break;
        case type: kind = field.integer(); break;
        case ref_attr_name: attribute.reference = field.text(); break;
        default: break;
      }
    }
    if (attribute.name.empty()) file_.fail("an attribute has no name");
    // A writer may leave out a zero.
    if (kind == float_type) attribute.reals.resize(1);
    if (kind == int_type) attribute.integers.resize(1);
    if (kind == string_type) attribute.texts.resize(1);
    return attribute;
  }

  Port parse_port(const Bytes& message) {
    enum { name = 1, type };
    Port port;
    for (Fields field(message); field.next();) {
      if (field.number() == name) port.info.name = field.text();
      if (field.number() == type) parse_type(field.bytes(), port);
    }
    return port;
  }

  void parse_type(const Bytes& message, Port& port) {
    enum { tensor_type = 1, sequence_type = 4, map_type, sparse_tensor_type = 8, optional_type };
    for (Fields field(message); field.next();) {
      switch (field.number()) {
        case tensor_type: parse_tensor_type(field.bytes(), port); break;
        case sequence_type: port.unsupported_type = "sequence"; break;
        case map_type: port.unsupported_type = "map"; break;
        case sparse_tensor_type: port.unsupported_type = "sparse tensor"; break;
        case optional_type: port.unsupported_type = "optional"; break;
        default: break;
      }
    }
  }

  void parse_tensor_type(const Bytes& message, Port& port) {
    enum { elem_type = 1, shape };
    for (Fields field(message); field.next();) {
      if (field.number() == shape) port.info.shape = parse_shape(field.bytes(), port.info.name);
      if (field.number() != elem_type) continue;
      const std::optional<DType> dtype = find_type(field.integer());
      port.info.dtype = dtype.value_or(DType::f32);
      port.unsupported_type = dtype ? "" : name_of_type(field.integer());
    }
  }

  std::vector<OnnxExtent> parse_shape(const Bytes& message, const std::string& name) {
    enum { dim = 1 };
    enum { dim_value = 1, dim_param };
    std::vector<OnnxExtent> extents;
    Integers sizes;
    for (Fields axis(message); axis.next();) {
      if (axis.number() != dim) continue;
      if (extents.size() == max_rank) file_.fail("'{}' has more than {} axes", name, max_rank);
      OnnxExtent& extent = extents.emplace_back();
      for (Fields field(part(axis)); field.next();) {
        // Some writers give -1 for a size that varies.
        if (field.number() == dim_value && field.integer() >= 0) extent.size = field.integer();
        if (field.number() == dim_param) extent.symbol = field.text();
      }
      sizes.push_back(extent.size.value_or(1));
    }
    checked_byte_count(file_, core::format("'{}'", name), {.shape = sizes});
    return extents;
  }

  const ModelFile& file_;
  WeightReader& weights_;
  std::int64_t parts_ = 0;
};

}  // namespace smelt::io::onnx
