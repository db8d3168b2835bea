// An input is a .npy file, or from its opening brace on.
#pragma once

#include <smelt/io/npy.hpp>

#include "fuzz/memory_folder.hpp"

namespace fuzz::npy {

inline std::string file_of(std::string_view rest, char version) {
  return std::string(smelt::io::npy_magic) + version + '\0' + with_header_length(rest, version == 1 ? 2 : 4);
}

inline void read(std::string_view input) {
  const std::string path = as_file(input.starts_with('{') ? file_of(input, 1) : std::string(input));
  const smelt::AnyTensor tensor = smelt::load_npy(path, {.device = smelt::Device::cpu()});
  const smelt::NpyInfo info = smelt::inspect_npy(path);
  expect(tensor.is_contiguous() && tensor.dtype() == info.dtype && tensor.shape() == info.shape,
         "loading and inspecting agree");
}

inline Strings seeds() {
  const std::string elements(96, '\2');
  Strings all;
  for (const char* shape : {"()", "(5,)", "(2, 3L, 4)", "(0, 4294967296)"}) {
    for (const char* rest : {"'descr': '<f4', 'fortran_order': False", R"("fortran_order":True,"descr":">f4",)"}) {
      all.push_back(fmt::format("{{'shape': {}, {}}}  \n{}", shape, rest, elements));
    }
  }
  for (const char version : {1, 2, 3}) all.push_back(file_of(all[2], version));
  return all;
}

inline Strings dictionary() {
  return words(
      "'descr' 'fortran_order' 'shape' True False '<f2' '>f8' '|i1' 'u1' '=i4' '>i8' '|b1' [ 0, 1, 1,1,1,1,1,1,1,1, L "
      "2147483648 576460752303423488 9223372036854775807 -1");
}

inline constexpr Target target{read, seeds, dictionary};

}  // namespace fuzz::npy
