// Picking layers as Compass does: by ranges of ids, by type or by a regular expression on the name.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/document.hpp>
#include <requant/compass/job/name_pattern.hpp>
#include <requant/core/spelling.hpp>
#include <requant/core/stable_sort.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::cfg {

using compass::layer;

/// A layer goes by its type, an Activation also by its method, and a node of an ONNX model also by Compass's name.
REQUANT_LAZY std::vector<std::string> types_of(const layer& subject) {
  if (subject.type == "Activation") return {subject.type, subject.word("method", "")};
  if (subject.type == ops::conv::name) return {subject.type, "Convolution"};
  if (subject.type == ops::linear::name) return {subject.type, "FullyConnected"};
  return {subject.type};
}

/// "[(0,3),(9,9)]", "[Convolution,Sigmoid]" or "{head.*}".
class scope {
 public:
  /// In order of priority.
  enum class kind : std::uint8_t { ids, types, names };

  REQUANT_LAZY explicit scope(std::string words, bool names_ignore_case = false) : words_(std::move(words)) {
    if (words_.starts_with('{') && words_.ends_with('}')) {
      kind_ = kind::names;
      pattern_ = compiled_pattern(words_.substr(1, words_.size() - 2), names_ignore_case);
    } else if (words_.starts_with("[(")) {
      read_ranges();
    } else {
      types_ = spelling::items(words_);
      require(!types_.empty(), "the scope [] is empty");
    }
  }

  const std::string& words() const noexcept { return words_; }
  kind priority() const noexcept { return kind_; }

  REQUANT_LAZY bool contains(const layer& candidate) const {
    const auto holds_id = [&](const auto& range) {
      return range.first <= candidate.id && candidate.id <= range.second;
    };
    const auto is_listed = [&](const std::string& type) {
      return std::ranges::count(types_, spelling::lower(type), spelling::lower<>) > 0;
    };
    if (pattern_) return pattern_(candidate.name);
    return std::ranges::any_of(ranges_, holds_id) || std::ranges::any_of(types_of(candidate), is_listed);
  }

 private:
  REQUANT_LAZY void read_ranges() {
    kind_ = kind::ids;
    for (const std::string& range : spelling::items(words_)) {
      const std::vector<std::string> ends = spelling::items(range, "()");
      require(ends.size() == 2, "expected (first,last) but found '", range, "'");
      ranges_.emplace_back(spelling::number<std::int64_t>(ends[0]), spelling::number<std::int64_t>(ends[1]));
      require(ranges_.back().first <= ranges_.back().second, "the range ", range, " runs backwards");
    }
  }

  std::string words_;
  kind kind_ = kind::types;
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges_;
  std::vector<std::string> types_;
  name_pattern pattern_;
};

/// Where the scope of "<SCOPE:value>" has its last bracket. A pattern may have braces and colons of its own.
REQUANT_LAZY std::size_t end_of_scope(std::string_view words) {
  if (!words.starts_with("<{")) return words.find("]:");
  std::ptrdiff_t open_braces = 0;
  for (std::size_t end = 0; end < words.size(); ++end) {
    if (words[end] == '{') ++open_braces;
    if (words[end] == '}' && --open_braces <= 0 && words.substr(end).starts_with("}:")) return end;
  }
  return std::string_view::npos;
}

/// "8&<[(0,3)]:16><{head.*}:6>", without blanks: a value for all layers, and others for some.
struct scoped_value {
  struct special_case {
    scope layers;
    std::string value;
  };

  std::string usual;
  std::vector<special_case> special{};  ///< the first that contains a layer applies to it

  REQUANT_LAZY static scoped_value read(std::string_view words) {
    const std::size_t sign = std::min(words.find('&'), words.size());
    scoped_value result{std::string(words.substr(0, sign))};
    for (std::string_view rest = words.substr(sign); !rest.empty();) {
      if (rest.starts_with('&')) rest.remove_prefix(1);
      const std::size_t scope_end = end_of_scope(rest);
      const std::size_t end = rest.find('>', scope_end);
      require(rest.starts_with('<') && end != std::string_view::npos,
              "expected <[(first,last)]:value>, <[Type]:value> or <{pattern}:value> but found '", rest, "'");
      result.special.push_back({scope(std::string(rest.substr(1, scope_end))),
                                std::string(rest.substr(scope_end + 2, end - scope_end - 2))});
      rest.remove_prefix(end + 1);
    }
    sort_stably(result.special, {}, [](const special_case& each) { return each.layers.priority(); });
    return result;
  }

  REQUANT_LAZY const std::string& of(const layer& subject) const {
    const auto found = std::ranges::find_if(special, [&](const auto& each) { return each.layers.contains(subject); });
    return found == special.end() ? usual : found->value;
  }
};

}  // namespace requant::detail::cfg
