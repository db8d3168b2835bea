#include <smelt/interop/eigen_tensor.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"

namespace sm = smelt;

namespace {

using Columns = Eigen::MatrixXf;
using Rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Cube = Eigen::Tensor<float, 3>;
using RowCube = Eigen::Tensor<float, 3, Eigen::RowMajor>;

template <class X>
concept Wraps = requires { sm::wrap(std::declval<X>()); };
static_assert(Wraps<Rows&> && Wraps<const Rows&> && Wraps<Eigen::Map<Rows>> && Wraps<Eigen::Ref<const Rows>&>);
static_assert(!Wraps<Rows> && !Wraps<const Rows> && !Wraps<Eigen::Array3f> && !Wraps<Eigen::Ref<const Rows>>);
struct Derived : Rows {};
static_assert(Wraps<Derived&> && !Wraps<Derived>);
static_assert(Wraps<Cube&> && Wraps<Eigen::TensorMap<Cube>> && !Wraps<Cube>);

template <class Plain, class X>
concept Maps = requires { sm::as_eigen<Plain>(std::declval<X>()); };
static_assert(Maps<Rows, sm::Tensor<float>&> && !Maps<Rows, sm::Tensor<float>> && !Maps<Cube, sm::Tensor<float>>);

/// The elements as Eigen's own indexing gives them.
template <class Dense>
Values values_of(const Dense& object) {
  Values values(Dense::IsVectorAtCompileTime ? sm::Shape{object.size()} : sm::Shape{object.rows(), object.cols()}, {});
  for (int i = 0; i < object.size(); ++i) values.elements.push_back(object(i / object.cols(), i % object.cols()));
  return values;
}

template <class Dense>
Verdict wraps_alike(Dense&& object) {
  return same(sm::wrap(object), values_of(object));
}

template <class Matrix>
Matrix numbered(int rows, int columns) {
  Matrix matrix(rows, columns);
  for (int i = 0; i < matrix.size(); ++i) matrix(i / columns, i % columns) = static_cast<float>(i);
  return matrix;
}

}  // namespace

TEMPLATE_TEST_CASE("a wrapped Eigen object has Eigen's indices", "", Columns, Rows) {
  auto matrix = numbered<TestType>(4, 5);
  CHECK(sm::wrap(matrix).data() == matrix.data());
  CHECK(wraps_alike(matrix));
  CHECK(wraps_alike(matrix.array()));
  CHECK(wraps_alike(matrix.block(1, 2, 3, 2)));
  CHECK(wraps_alike(matrix.transpose()));
  CHECK(wraps_alike(matrix.row(2)));
  CHECK(wraps_alike(matrix.col(3)));
  CHECK(wraps_alike(matrix.diagonal()));
  CHECK(wraps_alike(Eigen::Ref<const TestType>(matrix.block(1, 1, 2, 3))));
  using Strided = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  CHECK(wraps_alike(Eigen::Map<TestType, 0, Strided>(matrix.data() + 15, 2, 2, Strided(-7, 3))));
  CHECK(wraps_alike(TestType(0, 3)));

  sm::wrap(matrix.block(0, 1, 2, 2)).assign(sm::wrap(matrix.block(2, 3, 2, 2)) * -1);
  CHECK(same(values_of(matrix.block(0, 0, 3, 4)), {{3, 4}, {0, -13, -14, 3, 5, -18, -19, 8, 10, 11, 12, 13}}));
}

TEST_CASE("a tensor over const Eigen data is read-only") {
  auto matrix = numbered<Columns>(2, 2);
  const Columns& fixed = matrix;
  const Eigen::Ref<const Columns> reference(matrix);
  CHECK(!sm::wrap(matrix.col(0)).is_read_only());
  CHECK(sm::wrap(fixed).is_read_only());
  CHECK(sm::wrap(fixed.col(0)).is_read_only());
  CHECK(sm::wrap(fixed.transpose()).is_read_only());
  CHECK(sm::wrap(fixed.array()).is_read_only());
  CHECK(sm::wrap(static_cast<const Eigen::MatrixBase<Columns>&>(matrix)).is_read_only());
  CHECK(sm::wrap(reference).is_read_only());
  CHECK(sm::wrap(Eigen::TensorMap<const Cube>(matrix.data(), 1, 2, 2)).is_read_only());
}

TEST_CASE("Eigen's 16-bit floats are Smelt's, and a map may be of a GPU's memory") {
  Eigen::Matrix<Eigen::half, 2, 1> halves(Eigen::half(1.5F), Eigen::half(-3.0F));
  const Eigen::Array<Eigen::bfloat16, 1, 2> brains(Eigen::bfloat16(0.25F), Eigen::bfloat16(96.0F));
  const sm::Tensor<sm::Float16> wrapped = sm::wrap(halves);
  CHECK(same(wrapped, {{2}, {1.5, -3}}));
  CHECK(same(sm::Tensor<sm::BFloat16>(sm::wrap(brains)), {{2}, {0.25, 96}}));
  CHECK(static_cast<float>(sm::as_eigen<decltype(halves)>(wrapped)(1)) == -3);

  const auto memory = sm::arange<float>(4, {sm::Device::cuda()});
  CHECK(same(sm::wrap(Eigen::Map<Columns>(memory.data(), 2, 2), {memory.device()}), {{2, 2}, {0, 2, 1, 3}}));
  CHECK(refused([&] { return sm::as_eigen<Eigen::VectorXf>(memory); }, "is on cuda:0"));
}

TEMPLATE_TEST_CASE("a map of a tensor has the tensor's indices", "", Columns, Rows) {
  const auto whole = sm::arange<float>(20).view({4, 5});
  for (const auto& view : {whole, whole.transpose(0, 1), whole.slice(0, {.step = -2}).slice(1, {1, 5, 3}),
                           whole.select(0, 1).unsqueeze(0), whole.slice(0, {2, 2})}) {
    CHECK(same(values_of(sm::as_eigen<const TestType>(view)), view));
  }
  sm::as_eigen<TestType>(whole)(2, 1) = -1;
  CHECK(whole.data()[11] == -1);
}

TEST_CASE("a map's type is held against the tensor") {
  const auto whole = sm::arange<float>(6).view({2, 3});
  const auto part = whole.slice(1, {.start = 1});
  const auto column = whole.select(1, 2);
  const auto repeated = column.expand({3, 2});
  const auto fixed = sm::wrap<const float>(whole.data(), {2, 3});
  using Packed = Eigen::Stride<0, 0>;
  CHECK(same(values_of(sm::as_eigen<Rows, Packed>(whole)), whole));
  CHECK(same(values_of(sm::as_eigen<Eigen::Vector2f>(column)), {{2}, {2, 5}}));
  CHECK(same(values_of(sm::as_eigen<Eigen::RowVectorXf>(column)), {{2}, {2, 5}}));
  auto map = sm::as_eigen<Rows, Eigen::OuterStride<>>(part);
  CHECK(same(values_of(Eigen::Ref<Rows>(map)), {{2, 2}, {1, 2, 4, 5}}));

  CHECK(refused([&] { return sm::as_eigen<Rows, Packed>(part); }, "[3, 1], but the row-major type needs 2 between"));
  CHECK(refused([&] { return sm::as_eigen<Columns, Packed>(whole); }, "column-major type needs 1 between its rows"));
  CHECK(refused([&] { return sm::as_eigen<Eigen::Vector2f>(whole); }, "the tensor is [2, 3], but the type is [2, 1]"));
  CHECK(refused([&] { return sm::as_eigen<Rows>(column); }, "the tensor is [2], but the type is [any, any]"));
  CHECK(refused([&] { return sm::as_eigen<Rows>(repeated); }, "repeats its elements"));
  CHECK(refused([&] { return sm::as_eigen<Rows>(fixed); }, "read-only"));
}

TEST_CASE("Eigen's tensors keep their indices in either storage order") {
  Cube columns(2, 3, 4);
  RowCube rows(2, 3, 4);
  Eigen::TensorFixedSize<float, Eigen::Sizes<2, 3, 4>> fixed;
  for (int i = 0; i < 24; ++i) fixed(i / 12, i / 4 % 3, i % 4) = rows(i / 12, i / 4 % 3, i % 4) = static_cast<float>(i);
  const auto expected = sm::arange<float>(24).view({2, 3, 4});
  CHECK(same(sm::wrap(rows), expected));
  CHECK(same(sm::wrap(fixed), expected));
  CHECK(same(sm::wrap(Eigen::TensorMap<RowCube>(rows.data(), 2, 3, 4)), expected));
  sm::wrap(columns).assign(expected);
  CHECK((columns(1, 0, 2) == 14 && columns(0, 2, 1) == 9));

  const auto reversed = expected.permute({2, 1, 0});
  CHECK(sm::as_eigen<const RowCube>(expected)(1, 2, 0) == 20);
  sm::as_eigen<Cube>(reversed)(3, 0, 1) = -1;
  CHECK(expected.data()[15] == -1);
  CHECK(refused([&] { return sm::as_eigen<Cube>(expected); }, "[12, 4, 1], but the column-major type needs [1, 2, 6]"));
  const auto flat = expected.view({24});
  CHECK(refused([&] { return sm::as_eigen<Cube>(flat); }, "the type has 3 axes"));

  Eigen::Tensor<float, 0> scalar;
  const auto wrapped = sm::wrap(scalar);
  sm::as_eigen<Eigen::Tensor<float, 0>>(wrapped)() = 5;
  CHECK((scalar() == 5 && wrapped.rank() == 0));
}
