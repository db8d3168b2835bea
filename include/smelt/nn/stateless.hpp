// The commonest operators as layers, for containers. Any other goes in as a lambda.
#pragma once

#include "smelt/nn/module.hpp"
#include "smelt/ops/activation.hpp"
#include "smelt/ops/pooling.hpp"
#include "smelt/ops/views.hpp"

namespace smelt::nn {
namespace internal {

template <class Op>
class Stateless : public Module {
 public:
  auto operator()(FloatOperand auto x) const { return ops::make_expr(op_, std::move(x)); }

 protected:
  explicit Stateless(const char* name, Op op = {}) : Module(name), op_(std::move(op)) {}

 private:
  Op op_;
};

}  // namespace internal

struct ReLU : internal::Stateless<ops::Relu> {
  ReLU() : Stateless("ReLU") {}
};

struct LeakyReLU : internal::Stateless<ops::LeakyRelu> {
  explicit LeakyReLU(const LeakyReluOptions& options = {}) : Stateless("LeakyReLU", {options}) {}
};

struct GELU : internal::Stateless<ops::Gelu> {
  explicit GELU(const GeluOptions& options = {}) : Stateless("GELU", {options}) {}
};

struct SiLU : internal::Stateless<ops::Silu> {
  SiLU() : Stateless("SiLU") {}
};

struct Sigmoid : internal::Stateless<ops::Sigmoid> {
  Sigmoid() : Stateless("Sigmoid") {}
};

struct Tanh : internal::Stateless<ops::Map<ops::MapOp::tanh>> {
  Tanh() : Stateless("Tanh") {}
};

struct Softmax : internal::Stateless<ops::Softmax<false>> {
  explicit Softmax(std::int64_t axis) : Stateless("Softmax", {axis}) {}
};

struct LogSoftmax : internal::Stateless<ops::Softmax<true>> {
  explicit LogSoftmax(std::int64_t axis) : Stateless("LogSoftmax", {axis}) {}
};

/// Unlike the function, it keeps the batch axis by default.
struct Flatten : internal::Stateless<ops::Flatten> {
  explicit Flatten(std::int64_t first = 1, std::int64_t last = -1) : Stateless("Flatten", {first, last}) {}
};

struct MaxPool2d : internal::Stateless<ops::MaxPool<2>> {
  explicit MaxPool2d(const MaxPoolOptions& options) : Stateless("MaxPool2d", {options}) {}
};

struct AvgPool2d : internal::Stateless<ops::AvgPool<2>> {
  explicit AvgPool2d(const AvgPoolOptions& options) : Stateless("AvgPool2d", {options}) {}
};

struct AdaptiveAvgPool2d : internal::Stateless<ops::AdaptiveAvgPool<2>> {
  explicit AdaptiveAvgPool2d(const PerAxis& size) : Stateless("AdaptiveAvgPool2d", {size}) {}
};

}  // namespace smelt::nn
