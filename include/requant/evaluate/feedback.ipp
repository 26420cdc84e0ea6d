// Matching outputs to inputs, and feeding them back.
#pragma once

#include <algorithm>
#include <optional>

#include <requant/evaluate/feedback.hpp>

namespace requant {
namespace detail {

REQUANT_API std::vector<std::string> names_of(const graph& model, const std::vector<value_id>& ids) {
  std::vector<std::string> names(ids.size());
  std::ranges::transform(ids, names.begin(), [&](value_id id) { return model.values[id].name; });
  return names;
}

REQUANT_API std::size_t position_of(const std::string& name, const std::vector<std::string>& names, const char* role) {
  const auto found = std::ranges::find(names, name);
  require(found != names.end(), "the model has no ", role, " '", name, "', only ", names);
  return static_cast<std::size_t>(found - names.begin());
}

/// The letters that the * in `wildcard` stands for in `name`; none if that does not match.
REQUANT_LAZY std::optional<std::string> matched_by_star(const std::string& wildcard, const std::string& name) {
  const std::size_t star = wildcard.find('*');
  const bool matches = name.size() + 1 >= wildcard.size() && name.starts_with(wildcard.substr(0, star)) &&
                       name.ends_with(wildcard.substr(star + 1));
  return matches ? std::optional(name.substr(star, name.size() + 1 - wildcard.size())) : std::nullopt;
}

}  // namespace detail

REQUANT_API std::vector<carry> matched_carries(const graph& model, const std::vector<carry>& carried) {
  const std::vector<std::string> outputs = detail::names_of(model, model.outputs);
  std::vector<carry> pairs;
  for (const auto& [output, input] : carried) {
    if (output.find('*') == std::string::npos || std::ranges::count(outputs, output) > 0) {
      pairs.push_back({output, input});
      continue;
    }
    detail::require(std::ranges::count(output, '*') == 1 && std::ranges::count(input, '*') == 1, "'", output, "' and '",
                    input, "' need one * each");
    const std::size_t before = pairs.size();
    for (const std::string& name : outputs) {
      const std::optional<std::string> letters = detail::matched_by_star(output, name);
      if (letters) pairs.push_back({name, std::string(input).replace(input.find('*'), 1, *letters)});
    }
    detail::require(pairs.size() > before, "no output of the model matches '", output, "'; it has ", outputs);
  }
  return pairs;
}

REQUANT_API feedback::feedback(session& model, const std::vector<carry>& carried) : session_(&model) {
  const graph& network = model.model();
  for (const auto& [output, input] : matched_carries(network, carried)) {
    const link added{detail::position_of(output, detail::names_of(network, network.outputs), "output"),
                     detail::position_of(input, detail::names_of(network, network.inputs), "input")};
    detail::require(network.values[network.outputs[added.output]].quantized ==
                        network.values[network.inputs[added.input]].quantized,
                    "the codes of output '", output, "' cannot feed input '", input, "', which has another scale");
    links_.push_back(added);
  }
}

REQUANT_API std::vector<tensor> feedback::run(std::vector<tensor>& inputs) {
  for (std::size_t i = 0; i < state_.size(); ++i) {
    inputs.at(links_[i].input) = state_[i];
  }
  std::vector<tensor> outputs = session_->run(inputs);
  state_.resize(links_.size());
  std::ranges::transform(links_, state_.begin(), [&](const link& each) { return outputs[each.output]; });
  return outputs;
}

}  // namespace requant
