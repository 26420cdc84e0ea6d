// Compass's metrics of speech and of text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/job/metrics/adaptation.hpp>
#include <requant/evaluate/metrics/ctc.hpp>
#include <requant/evaluate/metrics/sequences.hpp>

namespace requant::detail::cfg {

/// If the label has a second array, that holds how many steps of the first are real; the rest is padding.
REQUANT_LAZY void cut_label_to_length(std::vector<tensor>& labels) {
  if (labels.size() < 2) return;
  const std::vector<std::int64_t> steps = indices_in(labels[1], "the label's length");
  require(steps.size() == 1 && labels[0].size() > 0 && labels[0].rank() > 0 && steps[0] >= 0 &&
              steps[0] <= labels[0].extents()[0],
          "the length ", steps, " does not fit a label of shape ", labels[0].extents());
  const std::size_t step_size = labels[0].size() / static_cast<std::size_t>(labels[0].extents()[0]);
  labels = {flat_part(labels[0], 0, static_cast<std::size_t>(steps[0]) * step_size)};
}

REQUANT_LAZY void cut_both_to_length(std::vector<tensor>& outputs, std::vector<tensor>& labels) {
  require(labels.size() == 2, "the label must be two arrays, the values and their length");
  cut_label_to_length(labels);
  outputs = {flat_part(outputs[0], 0, labels[0].size())};
}

/// Where the label is a translation and the name of a vocabulary, spells the output's pieces of words, and gives each
/// word of both sentences a number.
REQUANT_LAZY class numbered_words {
 public:
  void operator()(std::vector<tensor>& outputs, std::vector<tensor>& labels) {
    if (labels.size() != 2 || labels[1].type() != dtype::uint8) return;
    if (pieces_.empty()) pieces_ = lines_of(text_in(labels[1]));
    outputs = {numbers_of(spelt(indices_in(outputs[0], "the first output")))};
    labels = {numbers_of(std::string(text_in(labels[0])))};
  }

 private:
  static constexpr std::int64_t first_number = std::int64_t{1} << 32;  // above any token that ends a sequence

  /// A line of the vocabulary is a piece and its score, and SentencePiece's U+2581 starts a word.
  std::string spelt(const token_list& tokens) const {
    constexpr std::string_view word_start = "\xE2\x96\x81";
    std::string sentence;
    for (const std::int64_t token : tokens) {
      require(token >= 0 && token < std::ssize(pieces_), "the token ", token, " is outside a vocabulary of ",
              pieces_.size());
      const std::string& line = pieces_[static_cast<std::size_t>(token)];
      const std::string piece = line.substr(0, line.find_first_of(" \t"));
      if (piece == "</s>") break;
      sentence += piece;
    }
    for (std::size_t place = 0; (place = sentence.find(word_start, place)) != std::string::npos;) {
      sentence.replace(place, word_start.size(), " ");
    }
    return sentence;
  }

  tensor numbers_of(const std::string& sentence) {
    std::istringstream words(sentence);
    token_list numbers;
    for (std::string word; words >> word;) {
      numbers.push_back(numbers_.try_emplace(word, first_number + std::ssize(numbers_)).first->second);
    }
    return vector_tensor(numbers);
  }

  std::vector<std::string> pieces_;
  std::map<std::string, std::int64_t> numbers_;
};

REQUANT_LAZY void add_sequence_plugins(metric_catalogue& known) {
  add_metric(known, "WERMetric", "(PADDING): the mean of wer over samples; the output's last token by default", {""},
             [](const word_list& given) {
               const auto strip = [padding = optional_token(given[0])](auto& outputs, auto& labels) {
                 token_list tokens = indices_in(outputs[0], "the first output");
                 if (!tokens.empty()) std::erase(tokens, std::int64_t{padding.value_or(tokens.back())});
                 outputs = {vector_tensor(tokens)};
                 cut_label_to_length(labels);
               };
               return adapted(mean_of<word_error_rate<>>(mean_metric<>::over::samples, std::nullopt), strip);
             });
  const auto add_bleu = [&](const char* name, std::size_t order) {
    add_metric(known, name, text("(END): bleu(", order, ") over words, or over tokens"), {""},
               [order](const word_list& given) {
                 // Compass's argument names a script that computes BLEU.
                 return adapted(std::make_unique<bleu<>>(order, spelling::number_in<std::int64_t>(given[0])),
                                numbered_words<>{});
               });
  };
  add_bleu("IWSLTBLEUMetric", 4);
  add_bleu("IWSLTBLEU2gramMetric", 2);
  add_metric(known, "OcrMetric", "(LANGUAGE, CHARACTERS): text-accuracy", {"ch", "", "true"},
             [](const word_list& given) {
               const bool is_english = spelling::same(given[0], "en");
               require(is_english || !given[1].empty(), "needs its characters, as in OcrMetric(ch,keys.txt)");
               return adapted(std::make_unique<text_accuracy<>>(characters_in(is_english ? "" : given[1])));
             });
  add_alias(known, "LMHeadMetric", "perplexity", {}, [](std::vector<tensor>& outputs, std::vector<tensor>& labels) {
    const std::size_t vocabulary = row_matrix(outputs[0], "the first output").columns();
    outputs = {flat_part(outputs[0], outputs[0].size() - vocabulary, vocabulary)};
    labels = {flat_part(labels[0], 0, 1)};
  });
}

}  // namespace requant::detail::cfg
