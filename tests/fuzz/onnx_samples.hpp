// A sound use of each ONNX operator, in a short notation:
//
//   f:2,3     an input of that shape; the letter is f32, d for f64, l for i64, i for i32, u for u8, or b for bool
//   l[2,3]    a constant list          l(2)   a constant scalar          _   an input that is left out
//   axis=1    an attribute: integers, floats with a point, or strings    >2  the number of outputs
#pragma once

#include <smelt/core/text.hpp>

#include "fuzz/target.hpp"
#include "support/onnx_writer.hpp"

namespace fuzz::onnx {

struct Sample {
  const char* operators;
  const char* use;
  int opset = 25;
};

inline constexpr Sample samples[] = {
    {"Abs Neg Sign Ceil Floor Round Reciprocal Sqrt Exp Log Expm1 Log1p Erf IsNaN Relu Sigmoid HardSwish Mish Softplus "
     "Softsign Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Size Identity Optional OptionalGetElement "
     "OptionalHasElement NonZero Det",
     "f:2,2"},
    {"Add Sub Mul Div Pow Equal Less Greater", "f:2,3 f:2 broadcast=1 axis=0", 6},
    {"LessOrEqual GreaterOrEqual Sum Max Min Mean PRelu CastLike MatMul", "f:2,2 f[1,2]"},
    {"Add Div Pow Max BitwiseAnd BitwiseOr BitwiseXor", "l[7,-3] l(2)"},
    {"And Or Xor", "b:2 b(1)"},
    {"Not", "b[0,1]"},
    {"BitwiseNot Erf Abs", "i[5,6]"},
    {"Mod", "f(7) f(2) fmod=1"},
    {"Mod", "l[7,8] l(2) fmod=0"},
    {"Pow", "i:2 f(2)"},
    {"BitShift", "u[1,2] u(1) direction=LEFT"},
    {"Where", "b:2 f:3,1 f(0)"},
    {"Clip", "f:3 f(0) f(1)"},
    {"Clip", "f:3 min=0.0 max=1.0", 6},
    {"IsInf", "f(1) detect_negative=0 detect_positive=1"},
    {"Cast BitCast", "f(1) to=6"},
    {"Elu Celu LeakyRelu ThresholdedRelu Swish HardSigmoid Selu", "f:3 alpha=0.5"},
    {"Gelu", "f:3 approximate=tanh"},
    {"SwiGLU GeGLU", "f:3 f:3"},
    {"Shrink", "f:3 bias=1.0 lambd=0.5"},
    {"Softmax LogSoftmax Hardmax LogCumSumExp Flatten", "f:2,3,2 axis=1", 12},
    {"ReduceSum ReduceProd ReduceMax ReduceMin ReduceMean ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum "
     "ReduceLogSumExp",
     "f:2,3 l[1] keepdims=0 noop_with_empty_axes=0"},
    {"ArgMax ArgMin", "f:3 axis=0 keepdims=0 select_last_index=1"},
    {"CumSum CumProd", "f:2,20 l(1) exclusive=1 reverse=1"},
    {"TopK", "f:2,40 l[2] axis=1 largest=1 >2"},
    {"Gemm", "f:2,3 f:4,3 f:4 alpha=2.0 beta=0.5 transA=0 transB=1"},
    {"GroupedMatMul", "f:2,3 f:2,3,4 l:2,1 f:2,4 transB=0"},
    {"Einsum", "f:2,2,3 f:3,3 equation=...ij;jj->...i"},
    {"Conv", "f:1,2,5,5 f:2,1,3,3 f:2 group=2 strides=2,1 dilations=1,2 pads=1,0,1,0 auto_pad=NOTSET"},
    {"Conv ConvTranspose", "f:1,1,5 f:1,1,2 strides=2 dilations=1 auto_pad=SAME_LOWER kernel_shape=2"},
    {"ConvTranspose", "f:1,2,3,3 f:2,1,3,2 f:1 group=1 strides=2,3 dilations=1,2 pads=1,0,0,0 output_padding=1,0"},
    {"ConvTranspose", "f:1,1,3 f:1,1,2 f:1 strides=2 output_shape=9"},
    {"CausalConvWithState", "f:1,2,3 f:2,1,2 f:2 f:1,2,1 dilation=1 activation=silu >2"},
    {"Col2Im", "f:1,4,4 l[3,3] l[2,2] strides=1,1 dilations=1,1 pads=0,0,0,0"},
    {"Col2Im", "f:1,2,2 l[3] l[2] strides=1 dilations=1 pads=0,0"},
    {"MaxPool", "f:1,2,5,4 kernel_shape=2,2 strides=2,1 pads=0,1,0,0 dilations=1,1 ceil_mode=1 storage_order=1 >2"},
    {"AveragePool", "f:1,2,5 kernel_shape=2 strides=2 pads=1,1 dilations=1 ceil_mode=1 count_include_pad=1"},
    {"LpPool AveragePool MaxPool", "f:1,1,5 kernel_shape=2 dilations=2 strides=1 pads=3,0 auto_pad=NOTSET"},
    {"GlobalAveragePool GlobalMaxPool", "f:1,2,3"},
    {"GlobalLpPool LpNormalization", "f:1,2,3 p=3"},
    {"MaxUnpool", "f:1,1,2 l:1,1,2 l[1,1,5] kernel_shape=2 strides=2 pads=0,0"},
    {"BatchNormalization", "f:2,2,3 f:2 f:2 f:2 f:2 epsilon=0.1 momentum=0.9 training_mode=1 spatial=1 >3"},
    {"InstanceNormalization", "f:1,2,3 f:2 f:2"},
    {"GroupNormalization", "f:1,4,3 f:2 f:2 num_groups=2", 18},
    {"LayerNormalization", "f:2,3 f:3 f:3 axis=1 stash_type=1 >3"},
    {"RMSNormalization", "f:2,3 f:3 axis=1"},
    {"MeanVarianceNormalization", "f:2,3 axes=0"},
    {"LRN", "f:1,4,2,2 size=2 alpha=0.1 beta=0.5 bias=1.0"},
    {"NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "f:2,3,2 l:2,2 f:3 ignore_index=1 reduction=mean"},
    {"Attention",
     "f:1,2,4 f:1,3,2 f:1,3,2 b:2,3 f:1,1,1,2 f:1,1,1,2 q_num_heads=2 kv_num_heads=1 is_causal=1 softcap=2.0 "
     "qk_matmul_output_mode=1 >4"},
    {"Attention", "f:1,2,2,2 f:1,1,3,2 f:1,1,3,2 f:3 _ _ l:1 left_window_size=1 right_window_size=1 scale=0.5"},
    {"LinearAttention",
     "f:1,2,2 f:1,2,2 f:1,2,2 f:1,1,2,2 f:1,2,1 f:1,2,1 q_num_heads=1 kv_num_heads=1 v_num_heads=0 "
     "update_rule=gated_delta >2"},
    {"RotaryEmbedding", "f:1,2,6 f:5,2 f:5,2 l:1,2 num_heads=1 rotary_embedding_dim=4 interleaved=1"},
    {"RNN", "f:2,1,1 f:2,1,1 f:2,1,1 direction=bidirectional activations=Affine,Elu activation_alpha=0.5 layout=1"},
    {"GRU", "f:2,1,1 f:1,3,1 f:1,3,1 f:1,6 linear_before_reset=1 clip=1.0 hidden_size=1 >2"},
    {"LSTM", "f:2,1,1 f:1,4,1 f:1,4,1 f:1,8 i:1 f:1,1,1 f:1,1,1 f:1,3 input_forget=0 >3"},
    {"Resize", "f:1,1,3,3 _ f[1,1,2,2] mode=linear coordinate_transformation_mode=half_pixel antialias=0"},
    {"Resize",
     "f:1,1,3,4 _ _ l[2,3] axes=2,3 mode=cubic antialias=1 exclude_outside=1 keep_aspect_ratio_policy=not_larger"},
    {"Resize", "f:4 d[0,2] _ l[3] mode=nearest coordinate_transformation_mode=tf_crop_and_resize nearest_mode=ceil"},
    {"Upsample", "f:1,1,2 scales=1.0,1.0,2.0 mode=nearest", 7},
    {"GridSample", "f:1,1,2,2 f:1,2,2,2 mode=cubic padding_mode=reflection align_corners=1"},
    {"GridSample", "f:1,1,2 f:1,2,1 mode=linear padding_mode=zeros"},
    {"AffineGrid", "f:1,2,3 l[1,1,2,2] align_corners=0"},
    {"DeformConv", "f:1,2,3 f:1,2,2 f:1,2,2 f:1 f:1,2,2 group=1 offset_group=1 strides=1 dilations=1 pads=0,0"},
    {"RoiAlign", "f:1,1,4,4 f:1,4 l:1 mode=avg output_height=2 output_width=2 sampling_ratio=0 spatial_scale=1.0"},
    {"MaxRoiPool", "f:1,1,4,4 f:1,5 pooled_shape=2,2 spatial_scale=1.0"},
    {"Reshape", "f:2,3,2 l[0,-1,3] allowzero=0"},
    {"Squeeze Unsqueeze", "f:2,1 l[1]"},
    {"Transpose", "f:2,3,1 perm=2,0,1"},
    {"Expand Tile", "f:2,1 l[2,3]"},
    {"Slice", "f:4,5 l[3,1] l[0,9] l[0,1] l[-1,2]"},
    {"Slice", "f:4 starts=1 ends=3 axes=0", 9},
    {"Split", "f:5 l[2,3] axis=0 >2"},
    {"Split", "f:5 num_outputs=3 >3"},
    {"Concat", "f:2,1 f:2,3 axis=1"},
    {"Pad", "f:2,3 l[1,-1] f:1 l[1] mode=constant"},
    {"Pad", "f:3 l[4,1] mode=reflect"},
    {"Pad", "l[1,2] l[1,3] mode=wrap"},
    {"CenterCropPad", "f:4,3 l[2,5] axes=0,1"},
    {"DepthToSpace SpaceToDepth", "f:1,4,2,2 blocksize=2 mode=DCR"},
    {"Trilu", "f:3,3 l(1) upper=0"},
    {"Constant", "value_ints=1,2"},
    {"Constant", "value_float=1.0"},
    {"ConstantOfShape", "l[2,3]"},
    {"Shape", "f:2,3 start=0 end=-1"},
    {"Range", "l(1) l(9) l(2)"},
    {"Range", "f(1) f(9) f(2)"},
    {"EyeLike", "f:2,3 k=1 dtype=1"},
    {"OneHot", "l:2 l(3) f[0,1] axis=0"},
    {"Gather", "f:4,2 l[1,1,-1] axis=0"},
    {"Gather GatherElements", "f:3,2 l:2,2 axis=0"},
    {"GatherND", "f:2,3,2 l:2,1 batch_dims=1"},
    {"Scatter", "l[1,2,3] l[0] l[5] axis=0"},
    {"ScatterElements", "f:3,2 l:1,2 f:1,2 axis=0 reduction=add"},
    {"ScatterND", "f:3,2 l:2,1 f:2,2 reduction=max"},
    {"TensorScatter", "f:1,4,2 f:1,2,2 l:1 axis=1 mode=circular"},
    {"ReverseSequence", "f:3,2 l:2 time_axis=0 batch_axis=1"},
    {"Compress", "f:3,2 b[0,1] axis=0"},
    {"Unique", "f:3,2 axis=0 sorted=1 >4"},
    {"NonMaxSuppression", "f:1,3,4 f:1,2,3 l(2) f(0) f(0) center_point_box=0"},
    {"QuantizeLinear", "f:2,4 f:2,2 u:2,2 axis=1 block_size=2 precision=1 output_dtype=2"},
    {"DequantizeLinear", "u:2,3 f:3 u:3 axis=1"},
    {"DynamicQuantizeLinear", "f:3 >3"},
    {"Pack", "u:2,5 bits=3 axis=1"},
    {"Unpack", "u:2 l(7) radix=3 group_size=5"},
    {"MatMulInteger", "u:2,3 u:3,2 u:2 u(1)"},
    {"ConvInteger", "u:1,1,3 u:2,1,2 u(1) u:2"},
    {"QLinearMatMul", "u:2,3 f(1) u(1) u:3,2 f:2 u:2 f(1) u(0)"},
    {"QLinearConv", "u:1,1,3 f(1) u(1) u:2,1,2 f:2 u:2 f(1) u(0) i:2"},
    {"DFT", "f:1,4,2 l(6) l(1) inverse=1 onesided=1"},
    {"DFT", "f:1,4,1 axis=1 inverse=0 onesided=0", 17},
    {"STFT", "f:1,8,1 l(2) f:4 l(4) onesided=1"},
    {"HannWindow HammingWindow BlackmanWindow", "l(4) periodic=1 output_datatype=1"},
    {"MelWeightMatrix", "l(2) l(8) l(8000) f(0) f(4000)"},
    {"RandomUniform RandomNormal", "shape=2,3 dtype=1 seed=1.0"},
    {"RandomUniformLike RandomNormalLike Bernoulli", "f:3"},
    {"Multinomial", "f:1,3 sample_size=2 dtype=6"},
    {"Dropout", "f:3 f(0) b(1) >2"},
    {"QuantizeLinear", "f:3 f(1) output_dtype=22"},
    {"com.microsoft.QuantizeLinear", "f:2,3 f:3 u:3 axis=1"},
    {"com.microsoft.DequantizeLinear", "u:2,3 f:3 u:3 axis=1"},
    {"com.microsoft.QLinearAdd com.microsoft.QLinearMul", "u:2,3 f(1) u(1) u:3 f(1) u(1) f(1) u(1)"},
    {"com.microsoft.QLinearSigmoid com.microsoft.QLinearLeakyRelu com.microsoft.QLinearGlobalAveragePool",
     "u:1,2,3 f(1) u(1) f(1) u(1)"},
    {"com.microsoft.QLinearSoftmax", "u:2,3 f(1) u(1) f(1) u(1) axis=1 opset=12"},
    {"com.microsoft.QLinearAveragePool", "u:1,4,2 f(1) u(1) f(1) u(1) kernel_shape=2 channels_last=1"},
    {"com.microsoft.QLinearConv", "u:1,3,1 f(1) u(1) u:2,1,2 f:2 u:2 f(1) u(1) i:2 channels_last=1"},
    {"com.microsoft.NhwcMaxPool", "u:1,4,2 kernel_shape=2"},
    {"com.microsoft.QLinearConcat", "f(1) u(1) u:2 f(1) u(1) u:3 f(2) u(0) axis=0"},
    {"com.microsoft.QLinearWhere", "b:2 u:2 f(1) u(1) u:2 f(2) u(0) f(1) u(1)"},
    {"com.microsoft.QGemm", "u:2,3 f(1) u(1) u:4,3 f:4 u:4 i:4 f(1) u(1) transA=0 transB=1 alpha=2.0"},
    {"com.microsoft.MatMulIntegerToFloat", "u:2,3 u:3,2 f(1) f(1) u(1) u:2"},
    {"com.microsoft.DynamicQuantizeMatMul", "f:2,3 u:3,2 f:2 u:2 f:2"},
    {"com.microsoft.MatMulNBits", "f:2,6 u:3,2,2 f:3,2 u:3,1 _ f:3 K=6 N=3 bits=4 block_size=4"},
    {"com.microsoft.MatMulNBits", "f:2,4 u:3,2,2 f:6 f:6 i:4 K=4 N=3 bits=8 block_size=2"},
    {"com.microsoft.GatherBlockQuantized", "u:3,4 l:2 f:3,2 u:3,1 bits=4 block_size=4 gather_axis=0 quantize_axis=1"},
    {"com.microsoft.Gelu com.microsoft.QuickGelu", "f:3"},
    {"com.microsoft.BiasGelu com.microsoft.FastGelu", "f:2,3 f:3"},
    {"SimplifiedLayerNormalization", "f:2,3 f:3 axis=1 >2"},
    {"com.microsoft.SkipLayerNormalization com.microsoft.SkipSimplifiedLayerNormalization",
     "f:2,3 f:2,3 f:3 f:3 epsilon=0.1 >4"},
    {"com.microsoft.FusedMatMul", "f:3,2,2 f:2,3,2 alpha=0.5 transA=1 transB=0 transBatchA=1 transBatchB=0"},
    {"com.microsoft.FusedConv", "f:1,1,3 f:2,1,2 f:2 f:1,2,2 activation=LeakyRelu activation_params=0.5"},
    {"com.microsoft.FusedGemm", "f:2,3 f:3,2 f:2 activation=Tanh"},
    {"com.microsoft.RotaryEmbedding", "f:1,2,8 l(1) f:4,2 f:4,2 num_heads=0 rotary_embedding_dim=0 interleaved=1"},
    {"com.microsoft.MultiHeadAttention",
     "f:1,2,4 f:1,2,4 f:1,2,4 f:12 i[2] f:1,1,2,3 f:1,2,1,2 f:1,2,1,2 num_heads=2 unidirectional=1 >3"},
    {"com.microsoft.GroupQueryAttention",
     "f:1,2,8 _ _ f:1,1,1,2 f:1,1,1,2 i[2] i(3) f:4,1 f:4,1 _ f:1,1,2,3 f:2 num_heads=2 kv_num_heads=1 do_rotary=1 "
     "local_window_size=2 softcap=2.0 >3"},
};

/// A value's fields of a graph, from its word in the notation.
inline std::string operand_of(const std::string& name, std::string_view word) {
  using namespace onnx_writer;
  constexpr Type types[] = {f32, f64, i64, i32, u8, boolean};
  const Type type = types[std::string_view("fdliub").find(word[0])];
  Names items;
  for (std::string_view rest = word.substr(2); !rest.empty();) items.emplace_back(smelt::core::take_until(rest, ","));
  if (word[1] == ':') return input(name, type, items);
  std::string elements;
  for (const std::string& item : items) {
    protozero::pbf_writer writer(elements);
    if (type == f32) writer.add_float(4, std::stof(item));
    if (type == f64) writer.add_double(10, std::stod(item));
    if (type != f32 && type != f64) writer.add_int64(type == i64 ? 7 : 5, std::stoll(item));
  }
  return initializer(name, type, word[1] == '[' ? Integers{std::ssize(items)} : Integers{}, elements);
}

/// A semicolon stands for a comma within a string.
inline std::string attribute_of(std::string_view word) {
  using namespace onnx_writer;
  std::string fields = field(1, std::string(smelt::core::take_until(word, "=")));
  while (!word.empty()) {
    std::string item(smelt::core::take_until(word, ","));
    std::ranges::replace(item, ';', ',');
    if (item.find_first_not_of("-0123456789.") != std::string::npos) {
      fields += field(9, item);
    } else if (item.find('.') != std::string::npos) {
      protozero::pbf_writer(fields).add_float(7, std::stof(item));
    } else {
      fields += field(8, std::stoll(item));
    }
  }
  return field(5, fields);
}

/// A node and its operands, as fields of a graph. Its first output is `name`. It may take `first` as its first input.
inline std::string use_of(const std::string& type, std::string_view use, const std::string& name,
                          const std::string& first = "") {
  std::string operands;
  std::string attributes;
  Strings inputs;
  Strings outputs{name};
  for (const std::string& word : words(use)) {
    if (word[0] == '>') {
      for (char digit = '1'; digit < word[1]; ++digit) outputs.push_back(name + "_" + digit);
    } else if (word.find('=') != std::string::npos) {
      attributes += attribute_of(word);
    } else if (word == "_" || (inputs.empty() && !first.empty())) {
      inputs.push_back(word == "_" ? "" : first);
    } else {
      inputs.push_back(name + std::to_string(inputs.size()));
      operands += operand_of(inputs.back(), word);
    }
  }
  return onnx_writer::node(type, inputs, outputs, attributes) + operands;
}

}  // namespace fuzz::onnx
