// An input is a safetensors file, or from its opening brace on. It is also loaded as a checkpoint.
#pragma once

#include <smelt/io/checkpoint.hpp>

#include "fuzz/memory_folder.hpp"

namespace fuzz::safetensors {

struct Model : smelt::nn::Module {
  smelt::nn::Parameter<float> weight =
      add("w", smelt::nn::Parameter(smelt::tensor<float>({2}, {1, 2}, {smelt::Device::cpu()})));
};

inline void read(std::string_view input) {
  const std::string path = as_file(input.starts_with('{') ? with_header_length(input, 8) : std::string(input));
  const smelt::TensorDict tensors = smelt::load_safetensors(path, {.device = smelt::Device::cpu()});
  std::size_t bytes = 0;
  for (const std::string& name : tensors.names()) bytes += tensors.shape(name).numel() * size_of(tensors.dtype(name));
  expect(bytes < input.size(), "the tensors are smaller than their file");
  if (tensors.metadata().empty()) return;

  const Model model;
  smelt::load_checkpoint(path, model);
  if (tensors.size() > 1) smelt::load_checkpoint(path, model, smelt::nn::Adam(model.parameters()));
}

struct Entry {
  std::string name;
  std::string dtype;
  std::string shape;
  int bytes = 0;
};

inline std::string input_of(const std::string& metadata, const std::vector<Entry>& entries) {
  std::string header = R"({"__metadata__":)" + metadata;
  int end = 0;
  for (const auto& [name, dtype, shape, bytes] : entries) {
    header += fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name, dtype, shape, end,
                          end + bytes);
    end += bytes;
  }
  return header + "}\n" + std::string(end, '\2');
}

inline Strings seeds() {
  const std::string checkpoint = R"({"smelt.checkpoint_version":"1","smelt.next_seed":"7","epoch":"\u00e9"})";
  Strings all{input_of("null", {{"a", "BOOL", "3,1", 3}, {"b", "I8", "0,99", 0}, {"c", "U8", "", 1}}),
              "{\"a\":{\"more\":[{\"b\":[true,-1,0.5]}],\"dtype\":\"I32\",\"shape\":[0],\"data_offsets\":[0,0]}}\n",
              input_of(checkpoint, {{"model.w", "F16", "2", 4}}), input_of(checkpoint, {{"model.w", "F64", "2", 16}}),
              input_of(checkpoint, {{"model.w", "F32", "2", 8},
                                    {"optimizers.0.0.exp_avg", "F32", "2", 8},
                                    {"optimizers.0.0.exp_avg_sq", "BF16", "2", 4},
                                    {"optimizers.0.0.step", "I64", "", 8}})};
  all.push_back(with_header_length(all[0], 8));
  return all;
}

inline Strings dictionary() {
  return words(R"("__metadata__": "dtype": "shape": "data_offsets": "F32" "F16" "BF16" "F64" "I8" "U8" "I32" "I64" )"
               R"("BOOL" null true [[[[ {"a": 0, 1,1,1,1,1,1,1,1, 1e9 \u0000 \ud800 model. optimizers.1. 2147483648 )"
               R"(576460752303423488 9223372036854775807 18446744073709551615 )"
               R"("z":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},)");
}

inline constexpr Target target{read, seeds, dictionary};

}  // namespace fuzz::safetensors
