// Makes any int8 weights safe for byte products that sum in int16, by moving a few of them to a list.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/dense/box_grid.hpp>
#include <requant/kernels/dense/layer.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Any 4-bit weights can be summed for 8 steps. Longer runs serve where, as is usual, most of them are small.
inline constexpr std::size_t longest_split_run = 8;
inline constexpr std::size_t longest_run = 32;

/// Over a run of steps, one int16 lane sums the products of the first two weights of each word, and another those of
/// the last two. With activations in [0, top], neither can overflow if its positive weights sum to at most
/// 32767 / top, and its negative weights likewise.
class outlier_splitter {
 public:
  constexpr outlier_splitter(const input_format& input, std::size_t run_length) noexcept
      : limit_(static_cast<std::int32_t>(INT16_MAX / std::max<std::int64_t>(input.codes.max - input.codes.min, 1))),
        run_length_(run_length) {}

  /// Splits a channel's weights into a sum: `keep(step, word)` is called for every step, with words that meet the
  /// bound, and `move(step, word)` for the rest, with words that each meet it as a run of one.
  template <class Keep, class Move>
  void split(const step_order& order, const channel_weights& weights, const Keep& keep,
             const Move& move) const noexcept {
    std::array<weight_word, longest_run> run{};
    std::size_t filled = 0;
    order.for_each_word(weights, [&](std::size_t step, const weight_word& word) {
      run[filled++] = word;
      if (filled < run_length_) return;
      const std::size_t first_step = step + 1 - run_length_;
      const std::span words(run.data(), run_length_);
      for (loads excess = excess_of(words); excess != loads{}; excess = excess_of(words)) {
        const std::size_t index = most_relieving(words, excess);
        move(first_step + index, take_from(words[index]));
      }
      for (std::size_t index = 0; index < run_length_; ++index) {
        keep(first_step + index, words[index]);
      }
      filled = 0;
    });
  }

  /// How many words `split` moves from every `channel_step`-th channel.
  std::size_t count(const layer& source, const step_order& order, std::size_t channel_step = 1) const noexcept {
    std::size_t moved = 0;
    for (std::size_t channel = 0; channel < source.shape.output_channels; channel += channel_step) {
      split(
          order, source.weights_of(channel), [](std::size_t, const weight_word&) {},
          [&](std::size_t, const weight_word&) { ++moved; });
    }
    return moved;
  }

 private:
  /// Sums of magnitudes: of the first lane's positive weights and its negative ones, then of the second lane's.
  using loads = std::array<std::int32_t, 4>;

  static constexpr loads loads_of(const weight_word& word) noexcept {
    const auto positive = [&](std::size_t i) {
      return std::max<std::int32_t>(word[i], 0) + std::max<std::int32_t>(word[i + 1], 0);
    };
    return {positive(0), positive(0) - word[0] - word[1], positive(2), positive(2) - word[2] - word[3]};
  }

  constexpr loads excess_of(std::span<const weight_word> words) const noexcept {
    loads total{};
    for (const weight_word& word : words) {
      const loads own = loads_of(word);
      for (std::size_t i = 0; i < own.size(); ++i) {
        total[i] += own[i];
      }
    }
    for (std::int32_t& load : total) {
      load = std::max<std::int32_t>(load - limit_, 0);
    }
    return total;
  }

  /// The word whose removal leaves the least excess.
  constexpr std::size_t most_relieving(std::span<const weight_word> words, const loads& excess) const noexcept {
    const auto relief = [&](const weight_word& word) {
      const loads own = loads_of(word);
      std::int32_t total = 0;
      for (std::size_t i = 0; i < own.size(); ++i) {
        total += std::min({own[i], excess[i], limit_});
      }
      return total;
    };
    std::size_t best = 0;
    for (std::size_t index = 1; index < words.size(); ++index) {
      if (relief(words[index]) > relief(words[best])) best = index;
    }
    return best;
  }

  /// Removes as much of `word` as one step can multiply, and returns that.
  constexpr weight_word take_from(weight_word& word) const noexcept {
    weight_word taken = word;
    for (std::size_t i = 0; i < word.size(); i += 2) {
      taken[i + 1] = std::clamp(word[i + 1], -limit_ - std::min<std::int32_t>(word[i], 0),
                                limit_ - std::max<std::int32_t>(word[i], 0));
      word[i] = 0;
      word[i + 1] -= taken[i + 1];
    }
    return taken;
  }

  std::int32_t limit_;
  std::size_t run_length_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
