#include "support/modules.hpp"
#include "support/reference.hpp"

namespace {

namespace sm = smelt;
namespace nn = smelt::nn;
using cases::Given;
using cases::Outputs;
using Real = sm::Lazy<float>;
using Ids = sm::Lazy<std::int64_t>;

constexpr Tolerance few_roundings{32 * roundoff<float>, 32 * roundoff<float>};

std::int64_t plans_built_by(const std::function<void()>& work) {
  const std::int64_t before = sm::stats().plans_built;
  work();
  return sm::stats().plans_built - before;
}

/// A cell with no weights, whose output is the sum of all that came before.
struct Adder : nn::Module {
  static Real initial_state(std::int64_t batch) { return sm::zeros<float>({batch}); }
  static auto step(const Real& x, const Real& total) { return std::pair(total, total + x); }
};

struct Speller : nn::Module {
  nn::Embedding<> embedding = add("embedding", nn::Embedding(7, 4));
  nn::LSTMCell<> cell = add("cell", nn::LSTMCell(4, 6));
  nn::Linear<> linear = add("linear", nn::Linear(6, 7));
};

}  // namespace

TEST_CASE("cells match PyTorch's") {
  CHECK_MODULE("torch/module RNNCell", nn::RNNCell(4, 6, {.bias = false, .nonlinearity = sm::RnnNonlinearity::relu}));
  CHECK_MODULE("torch/module GRUCell", nn::GRUCell(4, 6));
  CHECK_MODULE("torch/module LSTMCell", nn::LSTMCell(4, 6), [](const nn::LSTMCell<>& cell, const Given& given) {
    const auto [h, c] = cell(given("x"), {given("h"), given("c")});
    return Outputs{h, c};
  });
}

TEST_CASE("recurrent layers match PyTorch's") {
  CHECK_MODULE("torch/module RNN", nn::RNN(4, 6, {.nonlinearity = sm::RnnNonlinearity::relu, .bias = false}),
               [](const nn::RNN<>& rnn, const Given& given) {
                 const auto [output, h_n] = rnn(given("x"));
                 return Outputs{output, h_n};
               });
  CHECK_MODULE("torch/module GRU", nn::GRU(4, 6), [](const nn::GRU<>& gru, const Given& given) {
    const auto [output, h_n] = gru(given("x"), given("h"));
    return Outputs{output, h_n};
  });
  CHECK_MODULE("torch/module LSTM",
               nn::LSTM(4, 6, {.num_layers = 2, .batch_first = true, .bidirectional = true, .proj_size = 2}),
               [](const nn::LSTM<>& lstm, const Given& given) {
                 const auto [output, h_n, c_n] =
                     lstm(given("x"), {given("h"), given("c")}, given.of<std::int64_t>("lengths"));
                 return Outputs{output, h_n, c_n};
               });
  CHECK_MODULE("torch/module BatchBRNNReLU", MODULE_CASE(nn::BatchBRNNReLU(4, 6)));
}

TEST_CASE("a recurrent layer drops only between its layers, and only in training") {
  const nn::GRU gru(4, 6, {.num_layers = 2, .dropout = 1});
  Inputs inputs(sm::Device::cpu());
  const auto a = inputs.reals({3, 2, 4});
  const auto b = inputs.reals({3, 2, 4});
  CHECK(same(gru(a).output, gru(b).output));
  CHECK(!same(gru(a).output, inputs.integers({3, 2, 6}, 0, 0)));
  CHECK(!same(gru(a).h_n, gru(b).h_n));
  gru.eval();
  CHECK(!same(gru(a).output, gru(b).output));
}

TEST_CASE("Sequencer and BiRNN run cells as PyTorch and Paddle do") {
  const nn::GRUCell cell(4, 6);
  CHECK_MODULE("torch/module Sequencer", MODULE_CASE(nn::Sequencer(cell)), [](const auto& run, const Given& given) {
    const auto [output, h] = run(given("x"), {}, given.of<std::int64_t>("lengths"));
    return Outputs{output, h};
  });

  const nn::GRUCell cell_fw(4, 6);
  const nn::LSTMCell cell_bw(4, 6);
  CHECK_MODULE(
      "paddle/module BiRNN", MODULE_CASE(nn::BiRNN(cell_fw, cell_bw, {.batch_first = true, .zero_past_length = false})),
      [](const auto& run, const Given& given) {
        const auto [output, last] = run(given("x"), {{}, {given("h"), given("c")}}, given.of<std::int64_t>("lengths"));
        return Outputs{output, last.first, last.second.h, last.second.c};
      });
}

TEST_CASE("Sequencer runs a cell of one's own, or a module with no state") {
  const Adder cell;
  STATIC_REQUIRE(MODULE_CASE(nn::RecurrentCell<decltype(cell)>));
  Inputs inputs(sm::Device::cpu());
  const auto x = inputs.counting({2, 3}, 1);
  const auto run = MODULE_CASE(nn::Sequencer(cell, {.batch_first = true, .zero_past_length = false}));
  const auto [totals, last] = sm::eval_all(run(x, {}, inputs.list<std::int64_t>({1, 3})));
  CHECK(same(totals, {{2, 3}, {0, 1, 1, 0, 4, 9}}));
  CHECK(same(last, {{2}, {1, 15}}));
  CHECK(sm::explain(run(x).output).kernels.size() == sm::explain(run(inputs.counting({2, 300})).output).kernels.size());

  const nn::Linear linear(4, 6);
  const auto steps = inputs.reals({3, 2, 4});
  CHECK(near(nn::Sequencer(linear)(steps).output, linear(steps), few_roundings));
}

TEST_CASE("attention and Transformers match PyTorch's") {
  CHECK_MODULE("torch/module MultiheadAttention",
               nn::MultiheadAttention(4, 2, {.add_bias_kv = true, .add_zero_attn = true, .vdim = 3}),
               [](const nn::MultiheadAttention<>& attend, const Given& given) {
                 const nn::AttentionMasks<> masks{given.of<bool>("hidden"), given("bias")};
                 return Outputs{attend(given("q"), given("k"), given("v"), masks),
                                attend.attention_weights(given("q"), given("k"), masks)};
               });
  const nn::TransformerOptions<> options{.dim_feedforward = 6,
                                         .dropout = 0,
                                         .activation = [](const Real& x) { return sm::gelu(x); },
                                         .layer_norm_eps = 0.25,
                                         .norm_first = true,
                                         .bias = false};
  CHECK_MODULE("torch/module TransformerEncoderLayer", nn::TransformerEncoderLayer(4, 2, options),
               [](const nn::TransformerEncoderLayer<>& layer, const Given& given) {
                 return Outputs{layer(given("x"), {.src_key_padding_mask = given.of<bool>("hidden")})};
               });
  CHECK_MODULE("torch/module Transformer", nn::Transformer(4, 2, 1, 1, {.dim_feedforward = 6, .dropout = 0}),
               [](const nn::Transformer<>& model, const Given& given) {
                 const auto hidden = given.of<bool>("hidden");
                 return Outputs{model(given("src"), given("tgt"),
                                      {.tgt_mask = nn::Transformer<>::generate_square_subsequent_mask(3),
                                       .src_key_padding_mask = hidden,
                                       .memory_key_padding_mask = hidden})};
               });
}

TEST_CASE("a decoder's steps match Paddle's, and all run one plan") {
  const nn::TransformerOptions<> options{.dim_feedforward = 6, .dropout = 0, .batch_first = true, .norm_first = true};
  CHECK_MODULE("paddle/module Transformer in steps", MODULE_CASE(nn::Transformer(4, 2, 1, 2, options)),
               [](const nn::Transformer<>& model, const Given& given) {
                 const auto hidden = given.of<bool>("hidden");
                 const Real memory = model.encoder(given("src"), {.src_key_padding_mask = hidden});
                 auto cache = sm::eval_all(model.decoder.gen_cache(memory, 5));
                 Outputs outputs;
                 const auto take_step = [&] {
                   const auto x = given("tgt").select(1, std::ssize(outputs)).unsqueeze(1).clone();
                   const auto step = sm::eval_all(model.decoder.step(x, cache, {.memory_key_padding_mask = hidden}));
                   outputs.push_back(step.output);
                   cache = step.state;
                 };
                 take_step();
                 CHECK(plans_built_by(take_step) + plans_built_by(take_step) == 0);
                 return outputs;
               });
}

TEST_CASE("a step of attention sees the cache and its own keys, and no empty place") {
  const auto attend = MODULE_CASE(nn::MultiheadAttention(4, 2, {.batch_first = true}));
  Inputs inputs(sm::Device::cpu());
  const auto query = inputs.reals({2, 1, 4});
  const Real keys = inputs.reals({2, 5, 4});
  const Real whole = sm::eval(attend(query, keys, keys));
  CHECK(near(attend.step(query, keys, keys, attend.gen_cache(2, 7)).output, whole, few_roundings));
}

TEST_CASE("steps of several positions give what the whole causal sequence does") {
  const nn::TransformerOptions<> options{.dim_feedforward = 6, .batch_first = true};
  const auto layer = MODULE_CASE(nn::TransformerEncoderLayer(4, 2, options));
  const auto encoder = MODULE_CASE(nn::TransformerEncoder(layer, 2));
  encoder.eval();
  const auto x = Inputs(sm::Device::cpu()).reals({2, 5, 4});
  const auto capacity = GENERATE(std::optional<std::int64_t>(), std::optional<std::int64_t>(7));
  const auto first = encoder.step(x.slice(1, {0, 2}), encoder.gen_cache(2, capacity), {.is_causal = true});
  const auto second = encoder.step(x.slice(1, {2}), first.state, {.is_causal = true});
  CHECK(second.state[1].keys.shape() == sm::Shape{2, 2, capacity.value_or(5), 2});
  CHECK(near(sm::concat({first.output, second.output}, 1), encoder(x, {.is_causal = true}), few_roundings));
  CHECK(!same(encoder.layers[0].linear1.weight, encoder.layers[1].linear1.weight));
}

TEST_CASE("each of a Transformer's dropouts works in training alone") {
  const auto options =
      GENERATE(nn::TransformerOptions<>{.dim_feedforward = 6, .dropout = 0.5, .attn_dropout = 0, .act_dropout = 0},
               nn::TransformerOptions<>{.dim_feedforward = 6, .dropout = 0, .attn_dropout = 0.5},
               nn::TransformerOptions<>{.dim_feedforward = 6, .dropout = 0, .act_dropout = 0.5});
  const auto layer = MODULE_CASE(nn::TransformerDecoderLayer(4, 2, options));
  const auto decoder = MODULE_CASE(nn::TransformerDecoder(layer, 1));
  const auto x = Inputs(sm::Device::cpu()).reals({3, 2, 4});
  CHECK(!same(decoder(x, x), decoder(x, x)));
  decoder.eval();
  CHECK(same(decoder(x, x), decoder(x, x)));
}

TEST_CASE("beam search matches Paddle's, and later steps build nothing") {
  CHECK_MODULE("paddle/module beam search", Speller(), [](const Speller& model, const Given& given) {
    const auto& [embedding, cell, linear] = std::tie(model.embedding, model.cell, model.linear);
    const auto decoder = MODULE_CASE(nn::BeamSearchDecoder(cell, 0, 1, 3, embedding, linear));
    const sm::LstmState<float> inits{given("h"), given("c")};
    const auto cut = nn::dynamic_decode(nn::BeamSearchDecoder(cell, 0, 2, 3, embedding, linear), inits,
                                        {.max_step_num = 5, .output_time_major = true});
    const std::int64_t before = sm::stats().plans_built;
    const auto whole = MODULE_CASE(nn::dynamic_decode(decoder, inits));
    CHECK(sm::stats().plans_built - before == 1);  // that which traces paths of another length back
    Outputs outputs;
    for (const auto& [ids, lengths, scores, state] : {whole, cut}) {
      outputs.insert(outputs.end(), {given.as_floats(ids), given.as_floats(lengths), scores, state.c});
    }
    return outputs;
  });
}

TEST_CASE("beam search over a Transformer's caches scores each beam as the whole decoder does") {
  const nn::TransformerDecoder decoder(nn::TransformerDecoderLayer(4, 2, {.dim_feedforward = 6, .dropout = 0}), 1);
  const nn::Embedding embedding(4, 4);
  const auto memory = Inputs(sm::Device::cpu()).reals({5, 2, 4});
  const auto embed = [&](const Ids& tokens) { return sm::unsqueeze(embedding(tokens), 0); };
  // The end token, 3, is forbidden.
  const auto allowed = sm::tensor<float>({4}, {0, 0, 0, -INFINITY});
  const auto to_logits = [&](const Real& y) { return sm::flatten(y, 0, 1) + allowed; };
  const auto found = nn::dynamic_decode(nn::BeamSearchDecoder(decoder, 0, 3, 3, embed, to_logits),
                                        decoder.gen_cache(memory, 4), {.max_step_num = 3, .output_time_major = true});

  const Ids tokens = found.ids.view({4, 6});
  const Real y =
      decoder(embedding(sm::pad(tokens, {0, 0, 1, -1})), sm::repeat_interleave(memory, 3, 1), {.tgt_is_causal = true});
  const Real each = sm::gather(sm::log_softmax(y + allowed, 2), 2, sm::unsqueeze(tokens, 2));
  CHECK(
      near(found.scores, sm::reshape(sm::sum(each, 0), {2, 3}), {4 * few_roundings.absolute, few_roundings.relative}));
}

TEST_CASE("beam search ends where there are fewer sequences than beams") {
  // After the start, 0, come 1 or the end, 2, and after 1 only the end.
  const auto table = sm::tensor<float>({3, 3}, {-INFINITY, std::log(3.0F), 0, -INFINITY, -INFINITY, 0, NAN, NAN, NAN});
  const auto step = [&](const Ids& last, const Real& state) { return std::pair(sm::embedding(last, table), state); };
  const auto found = nn::dynamic_decode(nn::BeamSearchDecoder(step, 0, 2, 4), sm::zeros<float>({1}));
  CHECK(near(sm::exp(found.scores), {{1, 4}, {0.75, 0.25, 0, 0}}, few_roundings));
  CHECK(same(found.ids.slice(2, {0, 2}), {{1, 2, 2}, {1, 2, 2, 2}}));
  CHECK(same(found.lengths.slice(1, {0, 2}), {{1, 2}, {2, 1}}));

  const auto decoding = [&](std::int64_t start, std::int64_t end, const Real& state, nn::DecodeOptions options = {}) {
    return [=] { return nn::dynamic_decode(nn::BeamSearchDecoder(step, start, end, 4), state, options); };
  };
  CHECK(refused(decoding(2, 2, sm::zeros<float>({1})), "in step 0 a row of the logits has NaN"));
  CHECK(refused(decoding(0, 3, sm::zeros<float>({1})), "the end token 3 is not in the vocabulary of 3"));
  CHECK(refused(decoding(0, 2, sm::zeros<float>({})), "must have the batch as their first axis, but one is []"));
  CHECK(refused(decoding(0, 2, {}), "the initial state must have a tensor"));
  CHECK(refused(decoding(0, 2, sm::zeros<float>({1}), {-1}), "max_step_num is -1, but must not be negative"));
  CHECK(refused([&] { return nn::BeamSearchDecoder(step, 0, 2, 0); }, "beam_size is 0, but must be positive"));
}

TEST_CASE("a sequence module's mistakes are named") {
  Inputs inputs(sm::Device::cpu());
  const auto x = inputs.reals({3, 2, 4});
  CHECK(refused([] { return nn::GRUCell(4, 0); }, "GRUCell: hidden_size is 0, but must be at least 1"));
  CHECK(refused([] { return nn::RNN(4, 6, {.num_layers = 0}); }, "RNN: num_layers is 0, but must be positive"));
  CHECK(refused([] { return nn::GRU(4, 6, {.dropout = 2}); }, "GRU: dropout is 2, but must be from 0 to 1"));
  CHECK(refused([] { return nn::LSTM(4, 6, {.proj_size = 6}); }, "LSTM: proj_size=6 must be"));
  CHECK(refused([&] { return nn::GRU(4, 4)(x, x); }, "GRU: h_0 [3, 2, 4] must have 1 states"));

  const nn::Sequencer run{Adder()};
  CHECK(refused([&] { return run(inputs.reals({3})); }, "Sequencer: the input [3] must be [time, batch, ...]"));
  CHECK(refused(run(inputs.reals({3, 2}), {}, inputs.list<std::int64_t>({1, 4})).state, "Sequencer: an index"));

  CHECK(refused([] { return nn::MultiheadAttention(4, 3); }, "embed_dim=4 must be a positive multiple of num_heads=3"));
  CHECK(refused([] { return nn::MultiheadAttention(4, 2, {.kdim = -1}); }, "MultiheadAttention: kdim is -1"));
  CHECK(refused([] { return nn::LSTM(4, INT64_MAX); }, "LSTM: the shape"));
  const auto attend = nn::MultiheadAttention(4, 2, {.batch_first = true});
  CHECK(refused([&] { return attend.gen_cache(-1); }, "gen_cache: the shape [-1, 2, 0, 2] has a negative extent"));
  const auto square = inputs.reals({3, 3});
  CHECK(refused([&] { return attend(x, x, square); }, "the value [3, 3] must be [batch, sequence, 4]"));
  CHECK(refused([&] { return attend(x, x.slice(0, {1}), x.slice(0, {1})); }, "must have one batch"));
  CHECK(refused([&] { return attend(x, {.key_padding_mask = square}); }, "must be [batch, keys], which is [3, 2]"));
  CHECK(refused([&] { return attend(x, {.attn_mask = square}); }, "mask [3, 3] does not fit the scores [3, 2, 2, 2]"));
  CHECK(refused([&] { return attend.step(x, attend.gen_cache(2)); }, "the cache's keys [2, 2, 0, 2]"));
  CHECK(refused(attend.step(x, attend.gen_cache(3, 1)).state.keys, "MultiheadAttention, whose cache is full"));

  CHECK(refused([] { return nn::Transformer(4, 2, 0, 1); }, "TransformerEncoder: num_layers is 0"));
  const nn::Transformer model(4, 2, 1, 1, {.dim_feedforward = 6});
  CHECK(refused([&] { return model.decoder.step(x, {}); }, "TransformerDecoder: the cache is for 0 layers, not 1"));
}
