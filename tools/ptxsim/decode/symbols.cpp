#include "decode/symbols.hpp"

#include <charconv>

#include "error.hpp"

namespace ptxsim {
namespace {

struct SpecialRegister {
  std::string_view name;
  U32 (*value)(const Place&);
};

constexpr U32 lane_bit(const Place& place) { return U32{1} << place.thread_index % warp_size; }

constexpr auto special_register_table = std::to_array<SpecialRegister>({
    {"%tid.x", [](const Place& place) { return place.thread.x; }},
    {"%tid.y", [](const Place& place) { return place.thread.y; }},
    {"%tid.z", [](const Place& place) { return place.thread.z; }},
    {"%ntid.x", [](const Place& place) { return place.block_shape.x; }},
    {"%ntid.y", [](const Place& place) { return place.block_shape.y; }},
    {"%ntid.z", [](const Place& place) { return place.block_shape.z; }},
    {"%ctaid.x", [](const Place& place) { return place.block.x; }},
    {"%ctaid.y", [](const Place& place) { return place.block.y; }},
    {"%ctaid.z", [](const Place& place) { return place.block.z; }},
    {"%nctaid.x", [](const Place& place) { return place.grid_shape.x; }},
    {"%nctaid.y", [](const Place& place) { return place.grid_shape.y; }},
    {"%nctaid.z", [](const Place& place) { return place.grid_shape.z; }},
    {"%cluster_ctaid.x", [](const Place& place) { return place.block.x % place.cluster_shape.x; }},
    {"%cluster_ctaid.y", [](const Place& place) { return place.block.y % place.cluster_shape.y; }},
    {"%cluster_ctaid.z", [](const Place& place) { return place.block.z % place.cluster_shape.z; }},
    {"%cluster_nctaid.x", [](const Place& place) { return place.cluster_shape.x; }},
    {"%cluster_nctaid.y", [](const Place& place) { return place.cluster_shape.y; }},
    {"%cluster_nctaid.z", [](const Place& place) { return place.cluster_shape.z; }},
    {"%clusterid.x", [](const Place& place) { return place.block.x / place.cluster_shape.x; }},
    {"%clusterid.y", [](const Place& place) { return place.block.y / place.cluster_shape.y; }},
    {"%clusterid.z", [](const Place& place) { return place.block.z / place.cluster_shape.z; }},
    {"%cluster_ctarank", [](const Place& place) { return place.rank; }},
    {"%cluster_nctarank", [](const Place& place) { return static_cast<U32>(place.cluster_shape.volume()); }},
    {"%laneid", [](const Place& place) { return place.thread_index % warp_size; }},
    {"%warpid", [](const Place& place) { return place.thread_index / warp_size; }},
    {"%lanemask_eq", [](const Place& place) { return lane_bit(place); }},
    {"%lanemask_lt", [](const Place& place) { return lane_bit(place) - 1; }},
    {"%lanemask_le", [](const Place& place) { return 2 * lane_bit(place) - 1; }},
    {"%lanemask_gt", [](const Place& place) { return -(2 * lane_bit(place)); }},
    {"%lanemask_ge", [](const Place& place) { return -lane_bit(place); }},
    {"%dynamic_smem_size", [](const Place& place) { return place.dynamic_shared_bytes; }},
    {"WARP_SZ", [](const Place&) { return U32{warp_size}; }},
});

bool declares(const syntax::RegisterDeclaration& declaration, std::string_view name) {
  if (!declaration.count) return name == declaration.name;
  if (!name.starts_with(declaration.name)) return false;
  U64 number = 0;
  const char* const end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + declaration.name.size(), end, number);
  return error == std::errc{} && stop == end && number < *declaration.count;
}

}  // namespace

Symbols::Symbols(const syntax::Entry& entry, Locations variables, Kernel& kernel)
    : entry_(entry), kernel_(kernel), variables_(std::move(variables)), scopes_(entry.scopes.size()) {
  for (std::size_t index = 0; index < entry.statements.size(); ++index) {
    const syntax::Statement& statement = entry.statements[index];
    if (!statement.label.empty() && !scopes_[statement.scope].labels.emplace(statement.label, index).second) {
      fail_at(statement.line, "the label {} is defined twice", statement.label);
    }
  }
}

std::optional<Register> Symbols::find_register(std::string_view name, int scope) {
  for (; scope >= 0; scope = entry_.scopes[scope].parent) {
    auto& registers = scopes_[scope].registers;
    if (const auto known = registers.find(name); known != registers.end()) return known->second;
    for (const syntax::RegisterDeclaration& declaration : entry_.scopes[scope].registers) {
      const int bits = bits_of(declaration.type);
      if (declares(declaration, name)) return registers[name] = {allocate(bits), bits};
    }
  }
  return std::nullopt;
}

std::optional<Row> Symbols::find_special_register(std::string_view name) {
  if (const auto known = special_registers_.find(name); known != special_registers_.end()) return known->second;
  for (const SpecialRegister& special : special_register_table) {
    if (special.name != name) continue;
    const Row row = allocate(32);
    const bool is_of_block = name.starts_with("%ctaid") || name.starts_with("%cluster");
    (is_of_block ? kernel_.block_registers : kernel_.thread_registers).push_back({row, special.value});
    return special_registers_[name] = row;
  }
  return std::nullopt;
}

std::optional<Location> Symbols::find_variable(std::string_view name) const {
  const auto found = variables_.find(name);
  return found == variables_.end() ? std::nullopt : std::optional(found->second);
}

const syntax::BranchTable* Symbols::find_branch_table(std::string_view name) const {
  for (const syntax::BranchTable& table : entry_.branch_tables) {
    if (table.name == name) return &table;
  }
  return nullptr;
}

std::optional<std::size_t> Symbols::find_label(std::string_view name, int scope) const {
  for (; scope >= 0; scope = entry_.scopes[scope].parent) {
    const auto& labels = scopes_[scope].labels;
    if (const auto found = labels.find(name); found != labels.end()) return found->second;
  }
  return std::nullopt;
}

Row Symbols::constant(U64 value) {
  if (const auto known = constants_.find(value); known != constants_.end()) return known->second;
  const Row row = allocate(64);
  kernel_.constants.push_back({row, static_cast<U32>(value)});
  kernel_.constants.push_back({row + 1, static_cast<U32>(value >> 32)});
  return constants_[value] = row;
}

Row Symbols::temporary() {
  if (temporaries_in_use_ == temporaries_.size()) temporaries_.push_back(allocate(64));
  return temporaries_[temporaries_in_use_++];
}

Row Symbols::allocate(int bits) {
  const Row row = kernel_.rows;
  kernel_.rows += bits == 64 ? 2 : 1;
  return row;
}

}  // namespace ptxsim
