// An input is a case file of `smelt bench`.
#pragma once

#include "bench/cases.hpp"
#include "fuzz/memory_folder.hpp"

namespace fuzz::cases {

inline void make_if_small(const smelt::command::CaseTensor& tensor) {
  if (tensor.shape.numel() <= 64) smelt::command::make_tensor(tensor);
}

inline void read(std::string_view input) {
  for (const smelt::command::Case& one : smelt::command::read_cases(as_file(input))) {
    for (const auto& [name, tensor] : one.tensor_attributes) make_if_small(tensor);
    for (const auto& tensor : one.inputs) {
      if (tensor) make_if_small(*tensor);
    }
  }
}

inline Strings seeds() {
  Strings all;
  for (
      const char* own : {
          R"("preset":["a","b"],"opset":13,"op":"ai.onnx.Conv" /* note */ },{"name":"d","preset":"a")",
          R"("attrs":{"a":true,"b":0.5,"c":"s","d":[1,2],"e":[1,0.5],"f":["s"],"g":{"dtype":"i32","shape":[1]}})",
          R"("inputs":{"a":null,"b":{"dtype":"bool","shape":[3],"dist":"uniform","seed":"args.n","scale":2,"offset":1}})",
          R"("inputs":{"a":{"dtype":"'int8'","shape":[],"dist":"constant","value":-3,"initializer":true}})",
          R"("inputs":{"a":{"dtype":"args.t","shape":[2],"data":{"kind":"values","values":[1,"1/3"]}}})",
          R"("inputs":{"a":{"dtype":"uint8","shape":[2],"data":{"kind":"constant","value":true}}})",
          R"*("vars":{"n":3},"outputs":{"y":{"dtype":"int64","shape":["args.k[1][0] % 3","-(1 - args.n)"]}})*",
          R"*("bench":{"metrics":[{"type":"bandwidth","value":"pow(2, args.n) * dtypeBytes(args.t)"}]})*",
          R"*("bench":{"primary":0,"metrics":[{"type":"GFLOPS","value":"min(floor(1.5), 2) + max(ceil(2e3))"}]})*",
      }) {
    all.push_back(R"({"op":"Relu","vars":{"n":2,"t":"f16","k":[3,[5]]},"inputs":{"x":{"dtype":"f32","shape":[2]}},)"
                  R"("cases":[{"name":"c",)" +
                  std::string(own) + "}]}");
  }
  return all;
}

inline Strings dictionary() {
  return words(R"("name": "description": "preset": "op": "opset": "vars": "attrs": "inputs": "outputs": "bench": )"
               R"("metrics": "type": "value": "values": "kind": "data": "dist": "seed": "scale": "offset": "shape": )"
               R"("dtype": "initializer": "normal" "uniform" "constant" "flops" bfloat16 float64 int32 bool null true )"
               R"(args.n args.k[ args.t dtypeBytes( floor( ceil( pow( min( max( (((((((( [[[[[[[[ 0, 1,1,1,1,1,1,1,1, )"
               R"("value":1, "scale":1e308, /0 %0 1e308 1e-320 -1 inf nan 2147483648 9007199254740993 \u0000 \u00e9 )"
               R"(9223372036854775807 -9223372036854775808 18446744073709551615)");
}

inline constexpr Target target{read, seeds, dictionary};

}  // namespace fuzz::cases
