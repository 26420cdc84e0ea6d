// Metrics of sequences of tokens. A negative token is padding.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/core/spelling.hpp>
#include <requant/evaluate/metrics/parts.hpp>

namespace requant::detail {

/// exp(the mean of -log softmax(logits)[label]). The logits are [..., tokens, vocabulary].
REQUANT_LAZY class perplexity final : public metric {
 public:
  bool lower_is_better() const override { return true; }

  void add(const scored_sample& sample) override {
    const tensor& output = sample.outputs.front();
    const std::vector<std::int64_t> labels = indices_in(label_of(sample), "the label");
    const auto vocabulary = static_cast<std::size_t>(output.rank() > 0 ? output.extents().back() : 0);
    require(vocabulary > 1 && output.size() == labels.size() * vocabulary, "the first output, of shape ",
            output.extents(), ", does not hold a row of logits for each of the label's ", labels.size(), " tokens");
    const std::vector<float> logits = to_vector<float>(output);
    for (std::size_t i = 0; i < labels.size(); ++i) {
      if (labels[i] < 0) continue;
      require(std::cmp_less(labels[i], vocabulary), "the token ", labels[i], " is outside a vocabulary of ",
              vocabulary);
      const std::span<const float> row = std::span(logits).subspan(i * vocabulary, vocabulary);
      surprise_ += log_sum_exp(row) - row[static_cast<std::size_t>(labels[i])];
      ++tokens_;
    }
  }

  double result() const override {
    require(tokens_ > 0, "the labels hold only padding");
    return std::exp(surprise_ / tokens_);
  }

  bool needs_labels() const override { return true; }

 private:
  REQUANT_LAZY static double log_sum_exp(std::span<const float> row) {
    const float highest = std::ranges::max(row);
    double sum = 0;
    for (const float logit : row) {
      sum += std::exp(logit - highest);
    }
    return highest + std::log(sum);
  }

  double surprise_ = 0;
  double tokens_ = 0;
};

using token_list = std::vector<std::int64_t>;

/// The tokens before the first `end`, without padding.
REQUANT_LAZY token_list tokens_in(const tensor& numbers, std::optional<std::int64_t> end, std::string_view role) {
  token_list tokens = indices_in(numbers, role);
  if (end) tokens.erase(std::ranges::find(tokens, *end), tokens.end());
  std::erase_if(tokens, [](std::int64_t token) { return token < 0; });
  return tokens;
}

/// All edits over all the labels' tokens.
REQUANT_LAZY class word_error_rate final : public labelled_percentage {
 public:
  explicit word_error_rate(std::optional<std::int64_t> end) noexcept : end_(end) {}

  bool lower_is_better() const override { return true; }

  void add(const scored_sample& sample) override {
    const token_list said = tokens_in(label_of(sample), end_, "the label");
    edits_ += spelling::edit_distance(tokens_in(sample.outputs.front(), end_, "the first output"), said);
    words_ += said.size();
  }

  double result() const override {
    require(words_ > 0, "the labels hold only padding");
    return 100 * static_cast<double>(edits_) / static_cast<double>(words_);
  }

 private:
  std::optional<std::int64_t> end_;
  std::size_t edits_ = 0;
  std::size_t words_ = 0;
};

/// Corpus BLEU with one reference and no smoothing: the geometric mean of the clipped n-gram precisions, times
/// exp(1 - reference length / length) if the output is the shorter.
REQUANT_LAZY class bleu final : public labelled_percentage {
 public:
  bleu(std::size_t longest_gram, std::optional<std::int64_t> end) : end_(end), precisions_(longest_gram) {}

  void add(const scored_sample& sample) override {
    const token_list written = tokens_in(sample.outputs.front(), end_, "the first output");
    const token_list wanted = tokens_in(label_of(sample), end_, "the label");
    wanted_length_ += static_cast<double>(wanted.size());
    for (std::size_t length = 1; length <= precisions_.size(); ++length) {
      std::map<token_list, double> available = grams_of(wanted, length);
      for (const auto& [gram, count] : grams_of(written, length)) {
        precisions_[length - 1].matched += std::min(count, available[gram]);
        precisions_[length - 1].written += count;
      }
    }
  }

  double result() const override {
    double mean_log = 0;
    for (const precision& order : precisions_) {
      if (order.matched == 0) return 0;
      mean_log += std::log(order.matched / order.written) / static_cast<double>(precisions_.size());
    }
    const double log_brevity = std::min(0.0, 1 - wanted_length_ / precisions_.front().written);
    return 100 * std::exp(mean_log + log_brevity);
  }

 private:
  struct precision {
    double matched = 0;
    double written = 0;
  };

  REQUANT_LAZY static std::map<token_list, double> grams_of(std::span<const std::int64_t> tokens, std::size_t length) {
    std::map<token_list, double> counts;
    for (std::size_t first = 0; first + length <= tokens.size(); ++first) {
      const auto gram = tokens.subspan(first, length);
      ++counts[token_list(gram.begin(), gram.end())];
    }
    return counts;
  }

  std::optional<std::int64_t> end_;
  std::vector<precision> precisions_;
  double wanted_length_ = 0;
};

}  // namespace requant::detail
