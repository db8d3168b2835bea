// Mistakes that users make. check_mistakes compiles this, and finds each EXPECT among the errors. The error after it
// must have its words, and no other may follow before the next. own_functions.hpp must give none.
#include <smelt/nn.hpp>

#include "own_functions.hpp"

#define EXPECT(words) static_assert(false, "expect " words)

namespace sm = smelt;

extern sm::Tensor<float> x, w;
extern sm::Tensor<double> wide;
extern sm::Tensor<std::int32_t> counts;
extern sm::Tensor<bool> mask;
extern std::vector<float> numbers;

EXPECT("operator+: the operands have different element types");
const sm::Tensor<float> mixed = sm::relu(x + wide) * 2;

EXPECT("the operands have different element types: convert one with smelt::cast<T>()");
const auto mixed_weight = sm::eval(sm::conv2d(x, wide));

EXPECT("operator*: the operands have different element types");
const auto masked = sm::eval(mask * x);

EXPECT("a floating-point number meets an integer tensor");
const auto halved = sm::eval(counts * 0.5);

EXPECT("conv2d: an argument is missing. Write conv2d(x, weight, [bias], [options])");
const auto without_weight = sm::eval(sm::relu(sm::conv2d(x)));

EXPECT("conv2d: an argument or an option is missing, misplaced or of a wrong type");
const auto misplaced_options = sm::eval(sm::conv2d(x, {.stride = 2}, w));

EXPECT("exp: the first argument must be a tensor of floats: convert integers with smelt::cast<float>()");
const auto of_integers = sm::eval(sm::exp(counts) + 1);

EXPECT("where: the first argument must be a tensor of bools");
const auto float_mask = sm::eval(sm::where(x, x, w));

EXPECT("gather: the indices must be a tensor of integers");
const auto float_indices = sm::eval(sm::gather(x, 0, w));

EXPECT("sum: the first argument must be a tensor or an expression: make one with smelt::tensor<T>(shape, values)");
const auto of_a_vector = sm::eval(sm::sum(numbers));

EXPECT("mean: the first argument must be a tensor of floats");
const auto of_a_list = sm::eval(sm::mean({1.0F, 2.0F}));

EXPECT("relu: an argument or an option is missing, misplaced or of a wrong type. Write relu(x)");
const auto with_a_slope = sm::eval(sm::relu(x, 0.1));

EXPECT("maximum: the operands have different element types");
const auto mixed_maximum = sm::eval(sm::maximum(x, wide));

EXPECT("where: the two choices have different element types");
const auto mixed_choices = sm::eval(sm::where(mask, x, wide));

EXPECT("concat<float>({a, relu(b)}, [axis]) for parts of different kinds");
const auto mixed_parts = sm::eval(sm::concat({x, sm::relu(w)}));

EXPECT("tensor: the element type is missing. Write tensor<float>(shape, values, [options])");
const auto nested_lists = sm::tensor({{1, 2}, {3, 4}});

EXPECT("zeros: the element type must be float, double, Float16, BFloat16, int8_t, uint8_t, int32_t, int64_t or bool");
const auto of_unsigned = sm::zeros<unsigned>({2});

EXPECT("zeros: the element type is missing");
const auto untyped = sm::zeros({2});

EXPECT("an expression is not a truth value");
int sign() {
  if (x > 0) return 1;
  return 0;
}

EXPECT("an expression has no elements yet: write smelt::eval(e).to_vector()");
const auto unevaluated = (x + 1).to_vector();

EXPECT("a tensor has no []");
const auto subscripted = x[0];

EXPECT("the formula must take a smelt::Index for each axis");
const auto of_an_int = sm::eval(sm::compute({3}, [](int i) { return x(i); }));

EXPECT("return an expression such as x(i, j) * 2");
const auto of_a_number = sm::eval(sm::compute({3}, [](sm::Index) { return 1.0F; }));

EXPECT("the function must take a Lazy for each");
const auto too_few_examples = sm::compile([](sm::Lazy<float> a, sm::Lazy<float> b) { return a * b; }, x);

EXPECT("assign: the element types differ");
const auto narrowed = sm::eval(sm::assign(x, wide));

EXPECT("To change a Tensor, write x.assign(x + y)");
void increment() { x += 1; }

// A Sequential's constructor calls this, but would do so only at the end of the file.
EXPECT("Sequential: a stage cannot take what comes before it");
const auto floats_as_indices = sm::nn::internal::through(sm::Lazy(x), sm::nn::Embedding<>(4, 2));

// This is found only at the end of the file.
EXPECT("grad: only floats have gradients");
const auto by_integers = sm::grad(sm::sum(x), counts);
