// Metrics of speech and text recognisers that are trained with connectionist temporal classification (CTC).
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/evaluate/metrics/sequences.hpp>
#include <requant/files/file.hpp>

namespace requant::detail {

/// The best class of each step of scores [steps, classes], without repeats and then without blanks. A negative `blank`
/// counts from the end.
REQUANT_LAZY token_list best_path(const tensor& output, std::int64_t blank) {
  const row_matrix scores(output, "the first output");
  require(scores.columns() > 1 && squeezed(output.extents()).size() <= 2, "the first output, of shape ",
          output.extents(), ", is not the scores of each step of one sequence");
  const auto classes = static_cast<std::int64_t>(scores.columns());
  require(-classes <= blank && blank < classes, "the blank, ", blank, ", is not one of ", classes, " classes");
  token_list path;
  for (std::size_t step = 0; step < scores.rows(); ++step) {
    const auto best = static_cast<std::int64_t>(position_of_highest(scores.row(step)));
    if (path.empty() || path.back() != best) path.push_back(best);
  }
  std::erase(path, (blank + classes) % classes);
  return path;
}

REQUANT_LAZY class ctc_error_rate final : public labelled_percentage {
 public:
  explicit ctc_error_rate(std::int64_t blank) noexcept : blank_(blank) {}

  bool lower_is_better() const override { return true; }

  void add(const scored_sample& sample) override {
    const tensor heard = vector_tensor(best_path(sample.outputs.front(), blank_));
    errors_.add({std::span(&heard, 1), {}, sample.label});
  }

  double result() const override { return errors_.result(); }

 private:
  std::int64_t blank_;
  word_error_rate<> errors_{std::nullopt};
};

/// Without their ends, and without a byte-order mark.
REQUANT_LAZY std::vector<std::string> lines_of(const std::filesystem::path& path) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  const mapped_file file(path);
  std::string_view rest = file.text();
  if (rest.starts_with(byte_order_mark)) rest.remove_prefix(byte_order_mark.size());
  std::vector<std::string> lines;
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    lines.emplace_back(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0)));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
  }
  return lines;
}

/// What the classes from 1 on spell: the lines of a file or, without one, digits and small letters. A space comes last.
REQUANT_LAZY std::vector<std::string> characters_in(const std::filesystem::path& path) {
  std::vector<std::string> characters;
  if (path.empty()) {
    for (const char letter : std::string_view("0123456789abcdefghijklmnopqrstuvwxyz")) {
      characters.emplace_back(1, letter);
    }
  } else {
    characters = lines_of(path);
    while (!characters.empty() && characters.back().empty()) {
      characters.pop_back();
    }
  }
  characters.emplace_back(" ");
  return characters;
}

REQUANT_LAZY std::string_view text_in(const tensor& label) {
  require(label.type() == dtype::uint8 && label.rank() == 1, "the label must be text, not ", label.type(), " of shape ",
          label.extents());
  return {reinterpret_cast<const char*>(label.bytes().data()), label.size()};
}

/// How many lines are read without a fault. Class 0 is the blank.
REQUANT_LAZY class text_accuracy final : public hit_rate {
 public:
  explicit text_accuracy(std::vector<std::string> characters) noexcept : characters_(std::move(characters)) {}

  bool reads_text() const override { return true; }

  void add(const scored_sample& sample) override {
    std::string line;
    for (const std::int64_t token : best_path(sample.outputs.front(), 0)) {
      require(token <= std::ssize(characters_), "the first output has the class ", token, ", but there are only ",
              characters_.size(), " characters, with the space");
      line += characters_[static_cast<std::size_t>(token - 1)];
    }
    count(line == text_in(label_of(sample)));
  }

 private:
  std::vector<std::string> characters_;
};

}  // namespace requant::detail
