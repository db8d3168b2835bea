// Trains a small Transformer to rewrite dates, and decodes by beam search. The arguments are dates to try:
//
//   translate "March 5, 1998" 24.12.2031
#include <algorithm>
#include <cmath>
#include <smelt/nn.hpp>

#include "dates.hpp"

namespace {

namespace sm = smelt;
namespace nn = smelt::nn;
using Real = sm::Lazy<float>;
using Tokens = sm::Lazy<std::int64_t>;

constexpr std::int64_t width = 64;
constexpr std::int64_t beams = 3;

struct Translator : nn::Module {
  /// [batch, length, vocabulary]: the logits of the token after each of `target`.
  Real operator()(const Tokens& source, const Tokens& target) const {
    const nn::DecoderMasks<> masks{.memory_key_padding_mask = source == dates::padding, .tgt_is_causal = true};
    return output(transformer.decoder(characters(target) + target_places.weight, encode(source), masks));
  }

  auto search(const Tokens& source) const {
    const Tokens source_of_beam = sm::repeat_interleave(source, beams, 0);
    const auto step = [&](const Tokens& last, const nn::TransformerDecoder<>::Cache& cache) {
      const Real x = characters(last) + target_places(cache[0].target.length);
      const auto [y, next] = transformer.decoder.step(sm::unsqueeze(x, 1), cache,
                                                      {.memory_key_padding_mask = source_of_beam == dates::padding});
      return std::pair(output(sm::squeeze(y, 1)), next);
    };
    // A cache of fixed capacity keeps its shape, so all steps run the same kernels.
    return nn::dynamic_decode(nn::BeamSearchDecoder(step, dates::start, dates::end, beams),
                              transformer.decoder.gen_cache(encode(source), dates::longest_target),
                              {.max_step_num = dates::longest_target - 1});
  }

  Real encode(const Tokens& source) const {
    return transformer.encoder(characters(source) + source_places.weight,
                               {.src_key_padding_mask = source == dates::padding});
  }

  nn::Embedding<> characters = add("characters", nn::Embedding(dates::vocabulary, width));
  nn::Embedding<> source_places = add("source_places", nn::Embedding(dates::longest_source, width));
  nn::Embedding<> target_places = add("target_places", nn::Embedding(dates::longest_target, width));
  nn::Transformer<> transformer = add(
      "transformer",
      nn::Transformer(width, 4, 2, 1, {.dim_feedforward = 128, .dropout = 0, .batch_first = true, .norm_first = true}));
  nn::Linear<> output = add("output", nn::Linear(width, dates::vocabulary));
};

void train(const Translator& model, dates::Generator& generator, sm::Device device) {
  constexpr int steps = 500;
  constexpr float peak_rate = 5e-3F;
  const auto next_batch = [&] {
    auto [sources, targets] = generator.draw(32, false);
    for (std::string& target : targets) target = fmt::format("{}{}{}", dates::start, target, dates::end);
    return std::pair(dates::tokens_of(sources, dates::longest_source, device),
                     dates::tokens_of(targets, dates::longest_target + 1, device));
  };

  const nn::AdamW optimizer(model.parameters());
  const auto example = next_batch();
  const auto take_step = sm::compile(
      [&](const Tokens& source, const Tokens& target, const Real& rate) {
        const Real logits = model(source, sm::slice(target, 1, {0, -1}));
        return optimizer.step(sm::cross_entropy(sm::flatten(logits, 0, 1), sm::flatten(sm::slice(target, 1, {1}))),
                              rate);
      },
      example.first, example.second, peak_rate);

  for (int step = 1; step <= steps; ++step) {
    const float progress = static_cast<float>(step) / steps;
    const auto [source, target] = next_batch();
    const sm::Tensor<float> loss = take_step(source, target, peak_rate * std::min(10 * progress, 1 - progress));
    if (step % 100 == 0) fmt::print(stderr, "step {} of {} on {}: loss {:.4f}\n", step, steps, device, loss.item());
  }
}

void report_accuracy(const Translator& model, dates::Generator& generator, sm::Device device) {
  const auto [sources, targets] = generator.draw(500, true);
  const auto best = model.search(dates::tokens_of(sources, dates::longest_source, device)).ids.select(2, 0);
  int right = 0;
  for (int row = 0; row < std::ssize(targets); ++row)
    right += dates::text_of(best.select(0, row)) == targets[row] ? 1 : 0;
  fmt::print("{} of {} unseen dates are right\n", right, targets.size());
}

void run(std::vector<std::string> texts) {
  const sm::Device device = sm::Device::best();
  dates::Generator generator;
  if (texts.empty()) texts = generator.draw(4, true).sources;
  const auto questions = dates::tokens_of(texts, dates::longest_source, device);

  const Translator model;
  model.to(device);
  train(model, generator, device);
  model.eval();
  report_accuracy(model, generator, device);

  const auto found = model.search(questions);
  for (int row = 0; row < std::ssize(texts); ++row) {
    fmt::print("{:>{}} ->", texts[row], dates::longest_source);
    for (int beam = 0; beam < beams; ++beam) {
      fmt::print("  {} ({:.1f}%)", dates::text_of(found.ids.select(0, row).select(1, beam)),
                 100 * std::exp(found.scores.select(0, row).select(0, beam).item()));
    }
    fmt::print("\n");
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count > 1 && arguments[1][0] == '-') {
    fmt::print(
        "Usage: translate [DATE...]\nLearns to rewrite dates such as \"March 5, 1998\", \"5 Mar 1998\" or 5.3.1998.\n");
    return 0;
  }
  try {
    run({arguments + 1, arguments + count});
  } catch (const sm::Error& error) {
    fmt::print(stderr, "translate: {}\n", error.what());
    return 1;
  }
}
