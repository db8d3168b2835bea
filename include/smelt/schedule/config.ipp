#pragma once

#include <cstdlib>

#include "smelt/core/format.hpp"
#include "smelt/core/sort.hpp"
#include "smelt/schedule/config.hpp"

namespace smelt::schedule {

struct ConfigPrinter {
  static std::string doubled(const char* name, int doublings) {
    return doublings == 0 ? "" : core::format(" {} {}{}", name, doublings > 0 ? "x" : "/", 1 << std::abs(doublings));
  }

  static std::string varied(int task, int width, int vector, int split, const std::string& rest) {
    const std::string text =
        doubled("task", task) + doubled("width", width) + doubled("vector", vector) + doubled("split", split) + rest;
    return text.empty() ? "default" : text.substr(1);
  }

  static std::string tiled(gpu::TileShape tile, int register_rows, int register_vectors) {
    return core::format("tile {}x{}x{} registers {}x{}", tile.m, tile.n, tile.k, register_rows, register_vectors);
  }

  std::string operator()(std::monostate) const { return "default"; }

  std::string operator()(const cpu::ElementwiseConfig& config) const {
    return varied(config.task, config.width, 0, config.split, config.streams ? " streaming" : "");
  }
  std::string operator()(const cpu::RowConfig& config) const {
    return varied(0, config.width, 0, config.split, config.streams ? " streaming" : "");
  }
  std::string operator()(const cpu::GemmConfig& config) const {
    return tiled({config.tile_m, config.tile_n, config.tile_k}, config.registers.broadcasts, config.registers.vectors);
  }
  std::string operator()(const cpu::PlanarConfig& config) const {
    return core::format("planar registers {}x{}", config.registers.vectors, config.registers.broadcasts);
  }
  std::string operator()(const cpu::WinogradConfig& config) const {
    return core::format("winograd {} patches {} registers {}x{}", config.points, config.patches,
                        config.registers.broadcasts, config.registers.vectors);
  }

  std::string operator()(const gpu::WindowConfig& config) const {
    return varied(config.task, config.width, config.vector, config.split, "");
  }
  std::string operator()(const gpu::ReduceConfig& config) const {
    const std::string blocks =
        config.blocks == gpu::by_passes ? " by passes" : core::format(" blocks {}", config.blocks);
    return varied(0, config.width, 0, config.split, config.blocks != 0 ? blocks : "");
  }
  std::string operator()(const gpu::SimtConfig& config) const {
    return tiled(config.tile, config.thread_m, config.thread_n / gpu::SimtConfig::quad);
  }
  /// A thread has one row in eight, and one pair of columns in four.
  std::string operator()(const gpu::MmaConfig& config) const {
    return tiled(config.tile, config.warp_m / 8, config.warp_n / 8);
  }
  std::string operator()(const gpu::WgmmaConfig& config) const {
    return core::format("tile {}x{}x{} consumers {} residents {}", config.tile.m, config.tile.n, config.tile.k,
                        config.consumers, config.residents);
  }
  std::string operator()(const gpu::NestedConfig& config) const {
    return config.consumers == 0 ? "warps" : core::format("columns {} consumers {}", config.columns, config.consumers);
  }
};

SMELT_INLINE std::string to_string(const Config& config) { return std::visit(ConfigPrinter(), config); }

SMELT_INLINE bool is_unproven(const Config& config) {
  constexpr int k_of_narrow_floats = 64;
  if (const auto* own = std::get_if<gpu::WgmmaConfig>(&config)) return own->tile.k != k_of_narrow_floats;
  const auto* const nested = std::get_if<gpu::NestedConfig>(&config);
  return nested != nullptr && nested->consumers > 0;
}

SMELT_INLINE void put_unproven_last(core::Vector<Config>& configs) { core::sort_by(configs, is_unproven); }

SMELT_INLINE Variation variation_of(const Config& config) {
  if (const auto* own = std::get_if<cpu::ElementwiseConfig>(&config)) return {own->width, own->split, own->streams};
  if (const auto* own = std::get_if<cpu::RowConfig>(&config)) return {own->width, own->split, own->streams};
  if (const auto* own = std::get_if<gpu::WindowConfig>(&config)) return {own->width, own->split};
  if (const auto* own = std::get_if<gpu::ReduceConfig>(&config)) return {own->width, own->split};
  return {};
}

SMELT_INLINE void sort_by_cycles(core::Vector<RankedConfig>& ranked) {
  core::sort_by(ranked, [](const RankedConfig& each) { return each.cycles; });
}

SMELT_INLINE core::Vector<Config> fastest_first(core::Vector<RankedConfig> ranked) {
  sort_by_cycles(ranked);
  core::Vector<Config> configs;
  for (const RankedConfig& each : ranked) configs.push_back(each.config);
  return configs;
}

}  // namespace smelt::schedule
