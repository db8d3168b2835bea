// What an operator's translation sees: the node's inputs as graph values, and its attributes.
#pragma once

#include "smelt/graph/bits.hpp"
#include "smelt/graph/indexing.hpp"
#include "smelt/io/onnx/builder.hpp"
#include "smelt/io/onnx/packed_integers.hpp"

namespace smelt::io::onnx {

using graph::MapOp;

/// A tensor, a sequence, or nothing: an input that is left out, or an empty optional.
struct Datum {
  Datum() = default;
  Datum(Value value) : tensor(value) {}
  explicit Datum(Values values) : sequence(std::make_shared<const Values>(std::move(values))) {}

  bool is_present() const { return tensor || sequence != nullptr; }
  Value as_tensor() const {
    if (!tensor) core::fail("it needs a tensor, but got {}", is_present() ? "a sequence" : "nothing");
    return *tensor;
  }

  std::optional<Value> tensor;
  std::shared_ptr<const Values> sequence;
  /// The width of the tensor's integers in the model, if that is less than a byte.
  int bits = 0;
  /// The bytes that the tensor is unpacked from, if they have its rows.
  std::optional<Value> packed;
};
using Data = core::Vector<Datum>;

inline Datum with_bits(Value levels, int bits) {
  Datum datum(levels);
  datum.bits = bits;
  return datum;
}

inline Datum datum_of(Builder& builder, const Weight& weight) {
  const Value stored = builder.constant(weight.array);
  if (weight.bits == 0) return stored;
  const bool has_rows = has_whole_rows(weight.shape, weight.bits);
  const Value levels = unpacked(stored, weight.bits, has_rows ? weight.shape[-1] : weight.shape.numel());
  Datum datum = with_bits(builder.folded(reshape(levels, weight.shape)), weight.bits);
  if (has_rows) datum.packed = stored;
  return datum;
}

class Call;

/// The values that a body's nodes can name.
struct Scope {
  Builder& builder;
  std::int64_t opset = newest_opset;
  const Scope* outer = nullptr;
  const Call* caller = nullptr;  // of the function that the body is in
  int depth = 0;
  std::unordered_map<std::string_view, Datum> values = {};
};

/// Translates a body's nodes in `scope`, which is new, and gives its outputs. An absent input takes its initializer.
inline Data translate(const Body& body, Scope scope, const Data& inputs);

class Call {
 public:
  Call(const Node& node, const Scope& scope, Data inputs)
      : builder(scope.builder), opset(scope.opset), node_(node), scope_(scope), inputs_(std::move(inputs)) {}

  Builder& builder;
  const std::int64_t opset;

  /// The same node on other inputs, for an operator that is another one with steps around it.
  Call with_inputs(Data others) const { return {node_, scope_, std::move(others)}; }

  int inputs() const { return static_cast<int>(inputs_.size()); }
  int outputs() const { return static_cast<int>(node_.outputs.size()); }
  bool wants(int output) const { return output < outputs() && !node_.outputs[output].empty(); }
  bool has(int input) const { return input < inputs() && inputs_[input].is_present(); }

  const Datum& datum(int input) const {
    if (!has(input)) core::fail("input {} is missing", input);
    return inputs_[input];
  }
  Value operator[](int input) const { return datum(input).as_tensor(); }
  std::optional<Value> optional(int input) const { return has(input) ? std::optional((*this)[input]) : std::nullopt; }
  Data data_from(int first) const { return {inputs_.begin() + std::min(first, inputs()), inputs_.end()}; }

  Values tensors() const {
    Values values{(*this)[0]};
    for (int input = 1; input < inputs(); ++input) values.push_back(like_first(input));
    return values;
  }

  Value like_first(int input) const {
    if ((*this)[input].dtype() == (*this)[0].dtype()) return (*this)[input];
    core::fail("input {} is of {}, but input 0 is of {}", input, (*this)[input].dtype(), (*this)[0].dtype());
  }

  Value ranked(int input, int least, int most = max_rank) const {
    const Value value = (*this)[input];
    if (value.rank() >= least && value.rank() <= most) return value;
    core::fail("input {} is {}, but must have {} axes", input, value.shape(),
               least == most ? std::to_string(least) : core::format("from {} to {}", least, most));
  }

  /// An input of one element, without its axes.
  Value scalar(int input) const {
    if ((*this)[input].shape().numel() == 1) return reshape((*this)[input], {});
    core::fail("input {} is {}, but must have one element", input, (*this)[input].shape());
  }

  // These need the elements now.
  Integers read_integers(int input) const {
    Integers values;
    for (const core::Number& number : builder.read(cast((*this)[input], DType::i64))) values.push_back(number.integer);
    return values;
  }
  Reals read_reals(int input) const {
    Reals values;
    for (const core::Number& number : builder.read(cast((*this)[input], DType::f64))) values.push_back(number.real);
    return values;
  }
  std::int64_t read_integer(int input) const { return builder.read(cast(scalar(input), DType::i64))[0].integer; }
  double read_real(int input) const { return builder.read(cast(scalar(input), DType::f64))[0].real; }

  /// A list that older opsets have as an attribute, and newer ones as an input. It is empty if there is neither.
  Integers list(std::string_view name, int input) const { return has(input) ? read_integers(input) : integers(name); }

  bool has(std::string_view name) const { return find(name).attribute != nullptr; }

  const Attribute& attribute(std::string_view name) const {
    if (!has(name)) core::fail("the attribute {} is missing", name);
    const Attribute& found = *find(name).attribute;
    builder.allowance.spend_numbers(std::ssize(found.integers) + std::ssize(found.reals) + std::ssize(found.texts));
    return found;
  }

  Integers integers(std::string_view name) const {
    if (!has(name)) return {};
    if (!attribute(name).reals.empty() || !attribute(name).texts.empty()) reject(name, "integers");
    return attribute(name).integers;
  }

  Reals reals(std::string_view name) const {
    if (!has(name)) return {};
    const Attribute& given = attribute(name);
    if (!given.texts.empty()) reject(name, "numbers");
    return given.reals.empty() ? Reals(given.integers.begin(), given.integers.end()) : given.reals;
  }

  std::int64_t integer(std::string_view name) const {
    if (attribute(name).integers.size() != 1) reject(name, "an integer");
    return attribute(name).integers[0];
  }
  std::int64_t integer(std::string_view name, std::int64_t otherwise) const {
    return has(name) ? integer(name) : otherwise;
  }
  bool flag(std::string_view name, bool otherwise = false) const { return has(name) ? integer(name) != 0 : otherwise; }

  double real(std::string_view name, double otherwise) const {
    if (has(name) && reals(name).size() != 1) reject(name, "a number");
    return has(name) ? reals(name)[0] : otherwise;
  }

  const std::string& text(std::string_view name) const {
    if (attribute(name).texts.size() != 1) reject(name, "a string");
    return attribute(name).texts[0];
  }

  /// One of `options`, of which the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> options) const {
    const auto* const chosen = has(name) ? std::find(options.begin(), options.end(), text(name)) : options.begin();
    if (chosen == options.end()) core::fail("the {} '{}' is not supported", name, text(name));
    return *chosen;
  }

  DType type(std::string_view name, DType otherwise) const {
    const std::int64_t code = integer(name, 0);
    if (code != 0 && !find_type(code)) core::fail("the type {} is not supported", name_of_type(code));
    return find_type(code).value_or(otherwise);
  }

  Datum tensor(std::string_view name) const {
    if (attribute(name).tensor == nullptr) reject(name, "a tensor");
    return datum_of(builder, *attribute(name).tensor);
  }

  int axis(Value of, std::int64_t otherwise) const {
    return core::normalize_axis(node_.type, integer("axis", otherwise), of.rank());
  }

  const Body& body(std::string_view name) const {
    if (attribute(name).body == nullptr) reject(name, "a graph");
    return *attribute(name).body;
  }

  /// Translates the graph in an attribute, which sees the values around the node that states it.
  Data run(std::string_view name, const Data& arguments) const {
    if (arguments.size() != body(name).inputs.size()) {
      core::fail("its {} takes {} inputs, but gets {}", name, body(name).inputs.size(), arguments.size());
    }
    const Scope& home = *find(name).scope;
    const std::string_view caller = builder.graph().current_operator();
    Data results = translate(body(name), {builder, home.opset, &home, home.caller, scope_.depth + 1}, arguments);
    builder.graph().set_current_operator(caller);
    return results;
  }

 private:
  struct Found {
    const Attribute* attribute = nullptr;
    const Scope* scope = nullptr;
  };

  Found find(std::string_view name) const {
    builder.allowance.spend_numbers(std::ssize(node_.attributes));
    for (const Attribute& own : node_.attributes) {
      if (own.name != name) continue;
      if (own.reference.empty()) return {&own, &scope_};
      if (scope_.caller == nullptr) core::fail("the attribute {} refers to a function's, outside any function", name);
      if (const Found passed = scope_.caller->find(own.reference); passed.attribute != nullptr) return passed;
    }
    if (node_.function == nullptr) return {};
    for (const Attribute& fallback : node_.function->defaults) {
      if (fallback.name == name) return {&fallback, &scope_};
    }
    return {};
  }

  [[noreturn]] static void reject(std::string_view name, const char* expected) {
    core::fail("the attribute {} must be {}", name, expected);
  }

  const Node& node_;
  const Scope& scope_;
  Data inputs_;
};

}  // namespace smelt::io::onnx
