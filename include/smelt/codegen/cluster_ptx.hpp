// Thread block clusters in PTX: accesses to another block's shared memory, and the directives of a kernel.
#pragma once

#include <string>

#include "smelt/codegen/hopper_ptx.hpp"

namespace smelt::codegen {

inline InlinePtx peer_access_ptx(const ir::Instruction& access) {
  const auto [dtype, lanes] = access.type;
  const bool is_load = access.opcode == ir::Opcode::load_from_peer;
  const bool is_wide = size_of(dtype) == 8;
  const std::string constraint = core::is_float(dtype) ? (is_wide ? "d" : "f") : (is_wide ? "l" : "r");
  const std::string form =
      core::format("shared::cluster{}.b{}", lanes > 1 ? core::format(".v{}", lanes) : "", is_wide ? 64 : 32);
  const std::string list = registers(is_load ? 0 : 2, lanes);
  const std::string values = lanes > 1 ? "{" + list + "}" : list;
  const std::string map =
      core::format("{{ .reg .b32 peer; mapa.shared::cluster.u32 peer, {};", registers(is_load ? lanes : 0, 2));
  if (is_load) {
    return {core::format("{} ld.{} {}, [peer+{}]; }}", map, form, values, access.shared_offset),
            repeated("=" + constraint, lanes) + ",r,r,~{memory}"};
  }
  return {core::format("{} st.{} [peer+{}], {}; }}", map, form, access.shared_offset, values),
          "r,r," + repeated(constraint, lanes) + ",~{memory}"};
}

inline constexpr std::string_view cluster_attribute_start = R"( "nvvm.cluster_dim"=")";

/// What a kernel's definition says of its clusters in LLVM IR.
inline std::string cluster_attribute(const ir::Function& function) {
  return function.cluster_size == 1 ? "" : core::format("{}{},1,1\"", cluster_attribute_start, function.cluster_size);
}

/// LLVM 19 ignores that attribute, so this adds the directives that later versions print for it.
inline std::string with_cluster_directives(std::string ptx, const std::string& module) {
  const std::size_t attribute = module.find(cluster_attribute_start);
  if (attribute == std::string::npos || ptx.find(".reqnctapercluster") != std::string::npos) return ptx;
  const int size = std::stoi(module.substr(attribute + cluster_attribute_start.size(), 2));
  return ptx.insert(ptx.find(".maxntid"), core::format(".explicitcluster\n.reqnctapercluster {}, 1, 1\n", size));
}

}  // namespace smelt::codegen
