// Lays out a module's variables and decodes its kernels.
#include "decode/module.hpp"

#include <algorithm>
#include <cstring>

#include "decode/decoder.hpp"
#include "decode/ranking.hpp"
#include "decode/register_watch.hpp"
#include "driver/limits.hpp"
#include "error.hpp"

namespace ptxsim {
namespace {

/// Places a variable at the end of a space that holds `size` bytes so far.
U64 append(U64& size, const syntax::Variable& variable, U64 limit) {
  const U64 address = round_up(size, variable.alignment);
  size = address + variable.bytes;
  if (size > limit) {
    fail_at(variable.line, "{} brings .{} memory to {} bytes, but the limit is {}", variable.name,
            name_of(variable.space), size, limit);
  }
  return address;
}

void initialise(std::byte* data, const syntax::Variable& variable) {
  std::fill_n(data, variable.bytes, std::byte{0});
  for (const syntax::Literal& literal : variable.initialiser) {
    const auto bits = literal.as(variable.type);
    if (!bits) fail_at(variable.line, "a value of {} is not of type .{}", variable.name, name_of(variable.type));
    std::memcpy(data, &*bits, bytes_of(variable.type));
    data += bytes_of(variable.type);
  }
}

bool mentions(const syntax::Entry& entry, std::string_view name) {
  for (const syntax::Statement& statement : entry.statements) {
    for (const syntax::Operand& operand : statement.operands) {
      if ((operand.elements.empty() ? operand : operand.elements.front()).name == name) return true;
    }
  }
  return false;
}

/// The variables that exist once for each launch, block or thread. A kernel has only those of the module's shared
/// variables that it uses, and all the `.extern` ones lie together after the rest.
void lay_out_kernel_variables(const syntax::Tree& source, const syntax::Entry& entry, Locations& locations,
                              Kernel& kernel) {
  const auto place = [&](const syntax::Variable& variable, U64& size, U64 limit) {
    if (!variable.initialiser.empty()) fail_at(variable.line, "{} cannot have an initial value", variable.name);
    return (locations[variable.name] = {variable.space, append(size, variable, limit)}).address;
  };
  std::vector<const syntax::Variable*> dynamic;
  for (const syntax::Variable& variable : source.variables) {
    if (variable.space != Space::shared || !mentions(entry, variable.name)) continue;
    if (variable.is_extern) {
      dynamic.push_back(&variable);
    } else {
      place(variable, kernel.static_shared_bytes, limits::shared_bytes);
    }
  }
  const U64 parameter_limit = source.version >= 81 ? limits::large_parameter_bytes : limits::parameter_bytes;
  for (const syntax::Variable& variable : entry.variables) {
    switch (variable.space) {
      case Space::shared: place(variable, kernel.static_shared_bytes, limits::shared_bytes); break;
      case Space::local: place(variable, kernel.local_bytes, limits::local_bytes); break;
      case Space::parameter:
        kernel.parameters.push_back({place(variable, kernel.parameter_bytes, parameter_limit), variable.bytes});
        break;
      default: fail_at(variable.line, "declare {} outside the kernel", variable.name);
    }
  }
  for (const auto* variable : dynamic) {
    kernel.static_shared_bytes = round_up(kernel.static_shared_bytes, variable->alignment);
  }
  for (const auto* variable : dynamic) locations[variable->name] = {Space::shared, kernel.static_shared_bytes};
}

std::vector<Step> decode_statements(const syntax::Tree& source, const syntax::Entry& entry, Symbols& symbols,
                                    std::vector<Kernel::Instruction>& instructions) {
  const RegisterWatch watch(entry, symbols);
  std::vector<Step> steps;
  std::vector<S64> step_after_statement;
  for (const syntax::Statement& statement : entry.statements) {
    if (statement.label.empty()) {
      instructions.push_back({statement.line, std::string(statement.spelling), steps.size()});
      Decoder(statement, source, symbols, steps).decode(watch);
    } else {
      steps.push_back({.flow = Flow::join, .line = statement.line});
    }
    step_after_statement.push_back(std::ssize(steps));
  }
  steps.push_back({.flow = Flow::exit});
  for (Step& step : steps) {
    if (step.flow == Flow::branch) step.immediate = step_after_statement[step.immediate];
  }
  rank_steps(steps);
  return steps;
}

/// A thread starts with the most registers that the directives allow and some setmaxnreg asks for. Without such
/// directives ptxas ignores setmaxnreg.
std::optional<U32> registers_at_entry(const syntax::Entry& entry, std::span<const Step> steps) {
  constexpr U64 granule = 8;
  U64 most_wanted = 0;
  for (const Step& step : steps) {
    if (step.flow == Flow::register_wait) most_wanted = std::max<U64>(most_wanted, step.immediate);
  }
  if (entry.most_registers) return std::min(round_up(*entry.most_registers, granule), most_wanted);
  const std::optional<Dim3> block = entry.required_block ? entry.required_block : entry.largest_block;
  if (!block || !entry.fewest_blocks) return std::nullopt;
  const U64 threads = std::max<U64>(round_up(block->volume(), warp_size) * *entry.fewest_blocks, 1);
  return std::min(limits::registers / threads / granule * granule, most_wanted);
}

/// No launch attribute gives a cluster's shape here, so only the directive can.
Dim3 cluster_shape_of(const syntax::Tree& source, const syntax::Entry& entry) {
  if (!entry.cluster_shape) {
    if (entry.needs_cluster) fail_at(entry.line, ".explicitcluster is not supported without .reqnctapercluster");
    return {};
  }
  if (source.target < 90 || source.version < 78) fail_at(entry.line, "clusters need .target sm_90 and .version 7.8");
  if (entry.cluster_shape->volume() == 0) fail_at(entry.line, "a cluster cannot be empty");
  return *entry.cluster_shape;
}

Kernel decode_kernel(const syntax::Tree& source, const syntax::Entry& entry, Locations locations) {
  Kernel kernel;
  kernel.name = entry.name;
  kernel.cluster_shape = cluster_shape_of(source, entry);
  kernel.largest_block = entry.largest_block;
  kernel.required_block = entry.required_block;
  lay_out_kernel_variables(source, entry, locations, kernel);
  Symbols symbols(entry, std::move(locations), kernel);
  kernel.steps = decode_statements(source, entry, symbols, kernel.instructions);
  kernel.registers_at_entry = registers_at_entry(entry, kernel.steps);
  return kernel;
}

}  // namespace

Module::Module(const syntax::Tree& source, GlobalMemory& memory) : globals_{memory} {
  Locations locations;
  for (const syntax::Variable& variable : source.variables) {
    if (variable.space != Space::shared) define(variable, locations);
  }
  const auto text = std::make_shared<const std::string>(source.text);
  for (const syntax::Entry& entry : source.entries) {
    if (std::ranges::count(source.entries, entry.name, &syntax::Entry::name) > 1) {
      fail_at(entry.line, "the kernel {} is defined twice", entry.name);
    }
    kernels_.push_back(decode_kernel(source, entry, locations));
    kernels_.back().constant_bank = constant_bank_;
    kernels_.back().module_text = text;
  }
}

void Module::define(const syntax::Variable& variable, Locations& locations) {
  if (variable.is_extern) fail_at(variable.line, "{} is .extern, and modules cannot be linked", variable.name);
  if (variable.space == Space::global) {
    const Region region = globals_.memory.allocate(variable.bytes);
    globals_.addresses.push_back(region.address);
    locations[variable.name] = {Space::global, region.address};
    initialise(region.overwrite(region.address, region.size), variable);
  } else if (variable.space == Space::constant) {
    U64 size = constant_bank_.size();
    const U64 address = append(size, variable, limits::constant_bytes);
    constant_bank_.resize(size);
    locations[variable.name] = {Space::constant, address};
    initialise(constant_bank_.data() + address, variable);
  } else {
    fail_at(variable.line, "declare {} inside a kernel", variable.name);
  }
}

Module::Globals::~Globals() {
  for (const U64 address : addresses) memory.release(address);
}

}  // namespace ptxsim
