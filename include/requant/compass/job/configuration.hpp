// The checked value of every field, for the model and for each layer.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/job/fields.hpp>
#include <requant/compass/job/scopes.hpp>

namespace requant::detail::cfg {

REQUANT_LAZY const field& field_called(std::string_view name) {
  std::vector<std::string> names;
  for (const field& known : field_table::all) {
    if (spelling::same(known.name, name)) return known;
    names.emplace_back(known.name);
  }
  fail("there is no field '", name, "'", spelling::suggestion(name, names));
}

REQUANT_LAZY std::string without_blanks(std::string words) {
  std::erase_if(words, [](char letter) { return letter == ' ' || letter == '\t'; });
  return words;
}

/// One spelling for each value: in lower case, with numbers in their shortest form.
REQUANT_LAZY std::string canonical(const field& subject, const std::string& typed) {
  if (typed.empty()) return std::string(subject.fallback);
  if (subject.syntax == "text") return typed;
  std::string words = spelling::lower(subject.syntax.empty() ? without_blanks(typed) : typed);
  if (subject.name == "min_compatible_zhouyi_target") words = words.substr(0, words.find('_'));  // as in X2_1204
  if (const std::size_t dots = subject.syntax.find(".."); dots != std::string_view::npos) {
    const std::string_view low = subject.syntax.substr(0, dots);
    const std::string_view high = subject.syntax.substr(dots + 2);
    const auto checked = [&]<class Number>(Number) {
      return text(spelling::number_within(words, spelling::number<Number>(low), spelling::number<Number>(high)));
    };
    return low.find('.') == std::string_view::npos ? checked(std::int64_t{}) : checked(0.0);
  }
  if (!subject.syntax.empty()) spelling::choice(words, spelling::split(subject.syntax, '|'));
  return words;
}

class configuration {
 public:
  REQUANT_LAZY explicit configuration(const std::map<std::string, std::string>& typed) {
    for (const auto& entry : typed) {
      const field& subject = field_called(entry.first);
      require(!values_.contains(subject.name), subject.name, " is given twice");
      values_[subject.name] =
          within(subject.name, [&] { return read(subject, std::string(spelling::trimmed(entry.second))); });
    }
    for (const field& subject : field_table::all) {
      values_.try_emplace(subject.name, scoped_value{std::string(subject.fallback)});
    }
  }

  const scoped_value& scoped(std::string_view name) const { return values_.at(name); }
  const std::string& operator[](std::string_view name) const { return scoped(name).usual; }
  bool flag(std::string_view name) const { return (*this)[name] == "true"; }
  REQUANT_LAZY std::size_t count(std::string_view name) const { return spelling::number<std::size_t>((*this)[name]); }

  REQUANT_LAZY const std::string& of(const layer& subject, std::string_view name) const {
    const auto found = overrides_.find({subject.name, name});
    return found != overrides_.end() ? found->second : scoped(name).of(subject);
  }

  /// Takes precedence over any scope.
  REQUANT_LAZY void set_for_layer(const std::string& layer_name, const field& subject, const std::string& typed) {
    overrides_[{layer_name, subject.name}] = accepted(subject, typed);
  }

  /// A scope that picks no layer is most likely misspelt.
  REQUANT_LAZY void warn_if_unused(std::string_view name, const scope& picker,
                                   const std::vector<const layer*>& layers) {
    if (std::ranges::none_of(layers, [&](const layer* each) { return picker.contains(*each); })) {
      warn(text(name, ": no layer is in the scope ", picker.words()));
    }
  }

  REQUANT_LAZY void warn(std::string message) {
    if (warned_of_.insert(message).second) warnings_.push_back(std::move(message));
  }

  const std::vector<std::string>& warnings() const noexcept { return warnings_; }

 private:
  REQUANT_LAZY scoped_value read(const field& subject, const std::string& typed) {
    if (subject.applies_to == reach::model) return {accepted(subject, typed)};
    scoped_value result = scoped_value::read(typed.find('&') == std::string::npos ? typed : without_blanks(typed));
    result.usual = accepted(subject, result.usual);
    for (auto& special : result.special) {
      require(!special.value.empty(), "the scope ", special.layers.words(), " has no value");
      special.value = accepted(subject, special.value);
    }
    return result;
  }

  REQUANT_LAZY std::string accepted(const field& subject, const std::string& typed) {
    std::string words = canonical(subject, typed);
    if (words == subject.fallback) return words;
    require(subject.treatment != handling::refused, "'", typed, "' is not supported: ", subject.note);
    if (subject.treatment == handling::warned)
      warn(text(subject.name, " = ", typed, " is not followed: ", subject.note));
    return words;
  }

  std::map<std::string_view, scoped_value> values_;
  std::map<std::pair<std::string, std::string_view>, std::string> overrides_;  ///< by layer and field
  std::vector<std::string> warnings_;
  std::set<std::string> warned_of_;
};

}  // namespace requant::detail::cfg
