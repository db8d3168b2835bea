// Holds every record of target/matrix_instructions.hpp against the device, at every coordinate.
#include <set>
#include <smelt/core/host_elements.hpp>
#include <smelt/ir/builder.hpp>
#include <smelt/runtime/plan/executable.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/devices.hpp"

namespace sm = smelt;
using sm::target::FragmentLayout;
using sm::target::MatrixInstruction;
using Kind = MatrixInstruction::Kind;

namespace {

const MatrixInstruction& each_record() {
  return sm::target::matrix_instructions[GENERATE(range<std::size_t>(0, sm::target::matrix_instructions.size()))];
}

std::string name_of(const MatrixInstruction& record) {
  return fmt::format("kind {}, m{}n{}k{} in {}", static_cast<int>(record.kind), record.m, record.n, record.k,
                     record.operands);
}

void for_each_element(const FragmentLayout& layout, const std::function<void(int row, int column)>& visit) {
  for (int thread = 0; thread < layout.thread_count(); ++thread) {
    for (int value = 0; value < layout.value_count(); ++value) {
      const auto [row, column] = layout.at(thread, value);
      visit(row, column);
    }
  }
}

bool covers_once(const FragmentLayout& layout, int rows, int columns) {
  std::set<int> seen;
  for_each_element(layout, [&](int row, int column) {
    if (row < rows && column < columns) seen.insert(row * columns + column);
  });
  return std::ssize(seen) == rows * columns && layout.thread_count() * layout.value_count() == rows * columns;
}

/// Small integers, which every type holds, with no pattern that a wrong layout could share.
int element_of(int matrix, sm::DType dtype, int row, int column) {
  const int least = dtype == sm::DType::u8 ? 120 : -7;
  return least + static_cast<int>(sm::core::hash_combine(sm::core::hash_combine(matrix, row + 1), column + 1) % 15);
}

/// The fragments of all threads in turn, in the bytes of `dtype`.
sm::core::ArrayHandle fragments_of(int matrix, const FragmentLayout& layout, sm::DType dtype, sm::Device device) {
  std::vector<float> values;
  for_each_element(layout, [&](int row, int column) { values.push_back(element_of(matrix, dtype, row, column)); });
  return sm::core::with_element_type(dtype, [&]<class T>(T) {
    const sm::Tensor<T> stored = sm::cast<T>(sm::tensor<float>({std::ssize(values)}, values).to(device));
    return sm::core::Access::array(stored);
  });
}

/// c += a * b, for fragments in memory.
sm::schedule::Lowered multiplying(const MatrixInstruction& record, const sm::target::Target& target) {
  sm::ir::Builder builder(target, "smelt_matrix");
  builder.task(1);
  const sm::graph::Index thread = target.is_gpu ? builder.thread(record.c.thread_count()) : 0;
  const auto place = [&](int count) { return thread * count + sm::ir::lane(count); };
  const auto load_operand = [&](const FragmentLayout& layout) {
    const int memory = builder.argument(record.kind == Kind::fma ? record.operands : sm::DType::i32, 16, false);
    return builder.load(memory, place(layout.value_count() / record.k_interleave()));
  };
  const sm::ir::Register a = load_operand(record.a);
  const sm::ir::Register b = load_operand(record.b);
  const int c = builder.argument(record.accumulators, 16, true);
  const sm::graph::Index own = place(record.c.value_count());
  // A CPU's shortest vector has four words.
  const auto widened = [&](sm::ir::Register x) { return record.kind == Kind::dot ? broadcast(x, 4) : x; };
  const sm::ir::Register sums =
      builder.multiply_accumulate(record, widened(a), widened(b), widened(builder.load(c, own)));
  builder.store(c, own, record.kind == Kind::dot ? extract(sums, 3) : sums);
  return {{{.buffer = 0}, {.buffer = 1}, {.buffer = 2}},
          {{.function = builder.finish(), .parameters = {0, 1, 2}, .scalars = {}, .sizes = {}, .summary = ""}}};
}

}  // namespace

TEST_CASE("each fragment layout holds every element of its matrix once") {
  const MatrixInstruction& record = each_record();
  INFO(name_of(record));
  CHECK(covers_once(record.c, record.m, record.n));
  const bool is_wgmma = record.kind == Kind::wgmma;
  if (!is_wgmma || sm::core::is_narrow_float(record.operands)) CHECK(covers_once(record.a, record.m, record.k));
  if (!is_wgmma) CHECK(covers_once(record.b, record.n, record.k));
}

TEST_CASE("each register of an operand of mma.sync is a matrix that ldmatrix can load") {
  const MatrixInstruction& record = each_record();
  if (record.kind != Kind::mma_sync) return;
  INFO(name_of(record));
  const int in_a_word = record.k_interleave();
  REQUIRE(in_a_word * size_of(record.operands) == 4);
  for (const FragmentLayout& layout : {record.a, record.b}) {
    for (int value = 0; value < layout.value_count(); ++value) {
      const auto corner = layout.at(0, value / in_a_word * in_a_word);
      for (int thread = 0; thread < 32; ++thread) {
        REQUIRE(layout.at(thread, value).row == corner.row + thread / 4);
        REQUIRE(layout.at(thread, value).column == corner.column + thread % 4 * in_a_word + value % in_a_word);
      }
    }
  }
}

TEST_CASE("the accumulators of wgmma lie as the PTX ISA draws them") {
  const MatrixInstruction& record = each_record();
  if (record.kind != Kind::wgmma) return;
  const FragmentLayout widest = record.c.repeated(sm::target::across(256 / record.n, record.n));
  for (int thread = 0; thread < 128; ++thread) {
    for (int value = 0; value < 128; ++value) {
      REQUIRE(widest.at(thread, value).row == thread / 32 * 16 + thread % 32 / 4 + value % 4 / 2 * 8);
      REQUIRE(widest.at(thread, value).column == value / 4 * 8 + thread % 4 * 2 + value % 2);
    }
  }
}

TEST_CASE("each instruction on registers multiplies the matrices that its layouts describe") {
  const sm::Device device = GENERATE(from_range(test_devices()));
  const MatrixInstruction& record = each_record();
  const sm::target::Target target = sm::runtime::target_of(device);
  if (record.kind == Kind::wgmma || !target.features.contains(record.needs)) return;
  if (record.kind == Kind::dot && target.is_gpu) return;
  INFO(name_of(record) << " on " << target.architecture);
  const sm::core::ArrayHandle arrays[] = {fragments_of(0, record.a, record.operands, device),
                                          fragments_of(1, record.b, record.b_operands(), device),
                                          fragments_of(2, record.c, record.accumulators, device)};
  const std::vector buffers{arrays[0]->data, arrays[1]->data, arrays[2]->data};
  sm::runtime::Executable(device, target, {multiplying(record, target)}, buffers).run(buffers, {});
  sm::synchronize(device);

  const sm::core::ArrayHandle result = sm::core::copy_array(*arrays[2], sm::Device::cpu());
  std::int64_t position = 0;
  for_each_element(record.c, [&](int row, int column) {
    int expected = element_of(2, record.accumulators, row, column);
    for (int k = 0; k < record.k; ++k)
      expected += element_of(0, record.operands, row, k) * element_of(1, record.b_operands(), column, k);
    const sm::core::Number actual = sm::core::element_of(*result, position++);
    REQUIRE(actual.real + static_cast<double>(actual.integer) == expected);
  });
}
