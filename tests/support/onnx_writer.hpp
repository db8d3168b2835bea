// Writes small ONNX models. Each function gives a field of a message, and a message is its fields joined.
#pragma once

#include <cstdint>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <vector>

namespace onnx_writer {

using Names = std::vector<std::string>;
using Integers = std::vector<std::int64_t>;

enum Type { f32 = 1, u8, u16 = 4, i32 = 6, i64, string, boolean, f16, f64, int4 = 22 };

inline std::string field(int number, const std::string& bytes) {
  std::string encoded;
  protozero::pbf_writer(encoded).add_string(number, bytes);
  return encoded;
}

inline std::string field(int number, std::int64_t value) {
  std::string encoded;
  protozero::pbf_writer(encoded).add_int64(number, value);
  return encoded;
}

template <class T>
std::string fields(int number, const std::vector<T>& values) {
  std::string encoded;
  for (const T& value : values) encoded += field(number, value);
  return encoded;
}

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

// Fields of a graph.

/// An extent is a number or a symbol.
inline std::string port(const std::string& name, Type type, const Names& extents) {
  std::string shape;
  for (const std::string& extent : extents) {
    shape += field(1, extent[0] <= '9' ? field(1, std::stoll(extent)) : field(2, extent));
  }
  return field(1, name) + field(2, field(1, field(1, type) + field(2, shape)));
}
inline std::string input(const std::string& name, Type type = f32, const Names& extents = {"n"}) {
  return field(11, port(name, type, extents));
}
inline std::string output(const std::string& name, Type type = f32) {
  return field(12, field(1, name) + field(2, field(1, field(1, type))));
}

/// `elements` are the tensor's fields that hold them.
inline std::string initializer(const std::string& name, Type type, const Integers& shape, const std::string& elements) {
  return field(5, fields(1, shape) + field(2, type) + field(8, name) + elements);
}
inline std::string floats(const std::string& name, const Integers& shape, const std::vector<float>& values) {
  return initializer(name, f32, shape, field(9, bytes_of(values)));
}
inline std::string integers(const std::string& name, const Integers& shape, const Integers& values) {
  return initializer(name, i64, shape, fields(7, values));
}
inline std::string external(const std::string& location, const std::string& offset = "0") {
  return field(13, field(1, "location") + field(2, location)) + field(13, field(1, "offset") + field(2, offset)) +
         field(14, 1);
}

/// A type with a dot in it is "domain.name". The node is field 1 of a graph, and field 7 of a function.
inline std::string node(const std::string& type, const Names& inputs, const Names& outputs,
                        const std::string& attributes = "", int number = 1) {
  const std::size_t dot = type.rfind('.');
  const std::string domain = dot == std::string::npos ? "" : field(7, type.substr(0, dot));
  return field(number, fields(1, inputs) + fields(2, outputs) + field(4, type.substr(dot + 1)) + attributes + domain);
}

// Fields of a node.

inline std::string attribute(const std::string& name, const Integers& values) {
  return field(5, field(1, name) + fields(8, values));
}
inline std::string subgraph(const std::string& name, const std::string& graph) {
  return field(5, field(1, name) + field(6, graph));
}
inline std::string reference(const std::string& name, const std::string& to) {
  return field(5, field(1, name) + field(21, to));
}

// Fields of a model.

inline std::string model(const std::string& graph, int opset = 18) {
  return field(1, 10) + field(7, graph) + field(8, field(2, opset));
}
/// The function "own.NAME", from x to y.
inline std::string function(const std::string& name, const std::string& nodes) {
  return field(25, field(1, name) + field(4, "x") + field(5, "y") + nodes + field(10, "own"));
}

}  // namespace onnx_writer
