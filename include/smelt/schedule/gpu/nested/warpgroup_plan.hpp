// What a nested kernel on `wgmma` keeps in shared memory, and the shape of its block.
#pragma once

#include "smelt/schedule/gpu/gemm/resources.hpp"
#include "smelt/schedule/gpu/nested/nest_operand.hpp"

namespace smelt::schedule::gpu {

struct WarpgroupBlock {
  int consumers = 0;
  int columns = 0;
  int stages = 0;
  bool overlaps = false;  // a tile's weights are computed while the products of the one before run
  std::optional<RegisterShares> registers = {};
};

class WarpgroupPlan {
 public:
  /// A panel has a swizzled line of this many features for each row or column.
  static constexpr int panel_features = target::swizzled_line_bytes / 2;

  /// Where a contraction's operands are among `of_rows` and `of_columns`.
  struct Uses {
    int rows = -1;
    int columns = -1;
  };

  WarpgroupPlan(const fuse::Kernel& kernel, const fuse::NestRoles& roles, const Target& target)
      : kernel_(kernel), roles_(roles), target_(target) {
    // TF32 tiles cannot be transposed, as a product's factor must be.
    if (instruction != nullptr && !core::is_narrow_float(instruction->operands)) instruction = nullptr;
    if (instruction == nullptr) return;
    for (const int dot : roles.dots) {
      uses[dot] = {add(of_rows, NestOperand::of_dot(kernel, dot, roles.rows)),
                   add(of_columns, NestOperand::of_dot(kernel, dot, roles.columns))};
    }
    for (const int product : roles.products)
      uses[product].columns = add(of_columns, NestOperand::of_product(kernel, product));
    find_one_sided_terms();
  }

  static std::int64_t pitch(const NestOperand& operand) { return core::round_up(operand.along.extent, panel_features); }
  /// The features that are multiplied.
  std::int64_t length(const NestOperand& operand) const { return core::round_up(operand.along.extent, instruction->k); }

  /// Empty if TMA cannot copy a panel of so many lines.
  std::optional<TensorAccess> access(const NestOperand& operand, std::int64_t lines) const {
    const std::optional<fuse::Term> load = plain_load(kernel_, operand.term, instruction->operands);
    if (!load || kernel_.parameters[load->parameter].alignment < 16) return std::nullopt;
    return access_by_lines(*load, operand.side, operand.along, {panel_features, lines});
  }

  bool copies_all(const core::Vector<NestOperand>& operands) const {
    return std::ranges::all_of(operands, [&](const NestOperand& operand) { return access(operand, 1).has_value(); });
  }

  bool copies_all() const { return copies_all(of_rows) && copies_all(of_columns); }

  /// The largest within a config that fits, if any does.
  std::optional<WarpgroupBlock> block_within(const NestedConfig& config) const {
    constexpr int fewest_columns = 32;
    for (int consumers = instruction != nullptr ? config.consumers : 0; consumers > 0; --consumers) {
      for (int columns = config.columns; columns >= fewest_columns; columns /= 2) {
        const bool is_half_idle =
            !target_.is_dynamic && columns > fewest_columns && 2 * roles_.columns.extent <= columns;
        if (const std::optional<WarpgroupBlock> block = fit(consumers, columns); block && !is_half_idle) return block;
      }
    }
    return std::nullopt;
  }

 private:
  /// An operand that several contractions take, as the keys of a backward pass are, has one tile for all.
  int add(core::Vector<NestOperand>& operands, const NestOperand& added) const {
    const auto load_of = [&](const NestOperand& each) { return plain_load(kernel_, each.term, instruction->operands); };
    const auto is_same = [&](const NestOperand& other) {
      const std::optional<fuse::Term> a = load_of(added);
      const std::optional<fuse::Term> b = load_of(other);
      return a && b && a->parameter == b->parameter && a->mask.always() && b->mask.always() &&
             added.along.extent == other.along.extent && a->index.substitute({added.along, other.along}) == b->index;
    };
    const auto position = std::ranges::find_if(operands, is_same) - operands.begin();
    if (position == std::ssize(operands)) operands.push_back(added);
    return static_cast<int>(position);
  }

  /// Takes the last such terms on each path to the weights.
  void find_one_sided_terms() {
    constexpr std::size_t most = 4;
    const core::Vector<fuse::TermId> weights = weights_of(kernel_, roles_);
    for (auto id = static_cast<fuse::TermId>(kernel_.terms.size()); id-- > 0;) {
      if (!std::ranges::binary_search(kernel_.needed_by(weights, given()), id)) continue;
      const core::Vector<fuse::TermId> needed = kernel_.needed_by({id});
      if (!stages_read_by(kernel_, {id}).empty() || kernel_.loads_of(needed).empty()) continue;
      const bool is_by_column = kernel_.depends_on(needed, roles_.columns);
      if (is_by_column && kernel_.depends_on(needed, roles_.rows)) continue;
      core::Vector<fuse::TermId>& terms = is_by_column ? by_column : by_row;
      if (terms.size() < most) terms.push_back(id);
    }
  }

  core::Vector<fuse::TermId> given() const {
    core::Vector<fuse::TermId> all = by_row;
    all.insert(all.end(), by_column.begin(), by_column.end());
    return all;
  }

  std::int64_t line_bytes(const core::Vector<NestOperand>& operands) const {
    std::int64_t features = 0;
    for (const NestOperand& operand : operands) features += pitch(operand);
    return features * size_of(instruction->operands);
  }

  int stages_for(int consumers, int columns) const {
    constexpr std::int64_t most = 4;
    constexpr std::int64_t for_mbarriers = 1024;
    std::int64_t column_bytes = line_bytes(of_columns);
    for (const fuse::TermId id : by_column) column_bytes += size_of(computed_as(kernel_, id));
    const std::int64_t room = target_.shared_bytes - for_mbarriers - line_bytes(of_rows) * consumers * instruction->m;
    return static_cast<int>(std::min(room / (columns * column_bytes), most));
  }

  /// Whether some tiles have a condition for each score.
  bool tests_scores(int columns) const {
    const auto is_test = [&](fuse::TermId id) {
      return kernel_.terms[id].dtype == DType::boolean && varies_along(kernel_, id, roles_.columns);
    };
    return target_.is_dynamic || roles_.columns.extent % columns != 0 ||
           std::ranges::any_of(kernel_.needed_by(weights_of(kernel_, roles_), given()), is_test);
  }

  /// Overlapping holds a stage for a turn longer, and the weights of one tile beside the scores of the next and their
  /// conditions. A producer that computes needs those registers.
  std::optional<WarpgroupBlock> fit(int consumers, int columns) const {
    constexpr int most_registers = 240;
    // Beside addresses, the values of two rows and of some columns that are read ahead.
    const std::int64_t for_the_rest = 32 + 2 * std::ssize(by_row) + std::ssize(by_column) * columns / 32;
    const bool computes = !copies_all();
    WarpgroupBlock block{consumers, columns, stages_for(consumers, columns)};
    if (consumers > 1) block.registers = share_registers(consumers, 1, computes ? 72 : consumers > 2 ? 32 : 40);
    const std::int64_t tile = instruction->m * columns / warpgroup_size;
    const std::int64_t products = std::ssize(roles_.products);
    std::int64_t spare =
        (block.registers ? block.registers->consumer : most_registers) - for_the_rest -
        tile * (std::max(std::ssize(roles_.dots), products) + tiles_for_weights(kernel_, roles_, given()));
    for (const int product : roles_.products)
      spare -= instruction->m * length(of_columns[uses[product].columns]) / warpgroup_size;
    block.overlaps = !computes && products > 0 && block.stages > 2 &&
                     spare >= (products + (tests_scores(columns) ? 1 : 0)) * tile / 2;
    return block.stages >= 2 && spare >= 0 ? std::optional(block) : std::nullopt;
  }

  const fuse::Kernel& kernel_;
  const fuse::NestRoles& roles_;
  const Target& target_;

 public:
  /// Null if the kernel cannot use `wgmma`.
  const MatrixInstruction* instruction = common_instruction(kernel_, roles_, target_, MatrixInstruction::Kind::wgmma);
  core::Vector<NestOperand> of_rows;
  core::Vector<NestOperand> of_columns;
  core::Vector<Uses> uses = core::Vector<Uses>(kernel_.stages.size());  // for each stage
  /// The terms of the weights that read memory and are the same along a side, as a backward pass's statistics are.
  /// Those of the rows stay in registers, and the producer stores those of the columns in each stage.
  core::Vector<fuse::TermId> by_row;
  core::Vector<fuse::TermId> by_column;
};

}  // namespace smelt::schedule::gpu
