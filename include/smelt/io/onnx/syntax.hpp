// A model as its file states it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "smelt/io/elements.hpp"
#include "smelt/io/onnx.hpp"
#include "smelt/io/onnx/model_file.hpp"

namespace smelt::io::onnx {

inline constexpr int newest_opset = 29;
/// How deep graphs may lie within graphs, and calls within calls.
inline constexpr int deepest_nesting = 32;
/// The most nodes that an import visits, counting each call of a function and each unrolled step of a loop.
inline constexpr std::int64_t most_nodes = 1'000'000;

using Integers = std::vector<std::int64_t>;
using Reals = std::vector<double>;
using Names = std::vector<std::string>;

/// The type that a number of TensorProto.DataType stands for, if Smelt has it.
inline std::optional<DType> find_type(std::int64_t code) {
  switch (code) {
    case 1: return DType::f32;
    case 2: return DType::u8;
    case 3: return DType::i8;
    case 6: return DType::i32;
    case 7: return DType::i64;
    case 9: return DType::boolean;
    case 10: return DType::f16;
    case 11: return DType::f64;
    case 16: return DType::bf16;
    default: return std::nullopt;
  }
}

/// A type of integers, of which a tensor has several in a byte. Between nodes they are held in `dtype`, i8 or u8.
struct PackedType {
  DType dtype = DType::u8;
  int bits = 4;
};

inline std::optional<PackedType> find_packed_type(std::int64_t code) {
  switch (code) {
    case 21: return PackedType{DType::u8, 4};
    case 22: return PackedType{DType::i8, 4};
    case 25: return PackedType{DType::u8, 2};
    case 26: return PackedType{DType::i8, 2};
    default: return std::nullopt;
  }
}

inline std::string name_of_type(std::int64_t code) {
  constexpr const char* names[] = {"undefined",      "float",    "uint8",        "int8",           "uint16",
                                   "int16",          "int32",    "int64",        "string",         "bool",
                                   "float16",        "double",   "uint32",       "uint64",         "complex64",
                                   "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
                                   "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
                                   "uint2",          "int2",     "float6e2m3",   "float6e3m2"};
  return code >= 0 && code < std::ssize(names) ? names[code] : std::to_string(code);
}

/// A tensor in the file. Its elements are read only once the whole model has passed its checks.
struct Weight {
  std::string name;
  std::string unsupported_type;  // empty if Smelt has the type
  StoredTensor stored;
  // If it has several elements in a byte, what is stored is the bytes, and these describe the elements.
  int bits = 0;
  Shape shape;
  std::string external_path;  // empty if the elements are in the model's own file
  Bytes listing;              // the message in the file, if it lists the elements as numbers
  core::ArrayHandle array;
};

struct Body;

/// A single value is a list of one.
struct Attribute {
  std::string name;
  std::string reference;  // to an attribute of the function that the node is in
  Integers integers;
  Reals reals;
  Names texts;
  std::shared_ptr<Weight> tensor;
  std::shared_ptr<Body> body;
};

struct Operator;
struct Function;

struct Node {
  std::string name;
  std::string type;  // with its domain, unless that is ai.onnx
  Names inputs;      // an empty name leaves one out
  Names outputs;
  core::Vector<Attribute> attributes;
  // What the type stands for, once it is checked.
  const Operator* builtin = nullptr;
  const Function* function = nullptr;
};

/// An input or an output of a graph.
struct Port {
  OnnxTensorInfo info;
  std::string unsupported_type = name_of_type(0);
};

/// A graph, or what a function does.
struct Body {
  core::Vector<Port> inputs;
  core::Vector<Port> outputs;
  core::Vector<std::shared_ptr<Weight>> initializers;
  core::Vector<Node> nodes;
};

struct Function {
  Body body;
  core::Vector<Attribute> defaults;
  std::int64_t opset = 0;  // the model's, if zero
};

struct Syntax {
  Body graph;
  std::int64_t opset = 0;
  std::map<std::string, Function> functions;  // by the type of the nodes that call them
};

/// For messages.
inline std::string describe(const Node& node) {
  if (!node.name.empty()) return core::format("{} '{}'", node.type, node.name);
  return node.outputs.empty() || node.outputs[0].empty() ? node.type
                                                         : core::format("{} for '{}'", node.type, node.outputs[0]);
}

}  // namespace smelt::io::onnx
