// Matching outputs to inputs, and feeding them back.
#pragma once

#include <algorithm>
#include <iterator>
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

/// The symbolic axis of an input, after its first, along which a cache would grow.
REQUANT_LAZY std::optional<std::size_t> growing_axis(const value& input) {
  const shape extents = input.extents.value_or(shape{});
  for (std::size_t axis = 1; axis < extents.size(); ++axis) {
    if (extents[axis] == dynamic_extent) return axis;
  }
  return std::nullopt;
}

REQUANT_LAZY bool follows_from_tokens(const value& input) {
  return (input.name == usual_mask_name || input.name == usual_positions_name) && growing_axis(input) == 1 &&
         input.extents->size() == 2;
}

REQUANT_API tensor some_tokens(const tensor& tokens, std::int64_t first, std::int64_t count) {
  tensor part(tokens.type(), {tokens.extents()[0], count});
  const std::size_t element = size_of(tokens.type());
  for (std::int64_t row = 0; row < tokens.extents()[0]; ++row) {
    std::copy_n(tokens.bytes().data() + (row * tokens.extents()[1] + first) * element, count * element,
                part.bytes().data() + row * count * element);
  }
  return part;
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

REQUANT_API std::vector<std::string> optional_inputs(const graph& model, const std::vector<carry>& carried) {
  std::vector<std::string> names;
  std::ranges::transform(matched_carries(model, carried), std::back_inserter(names), &carry::input);
  const bool has_cache = std::ranges::any_of(model.inputs, [&](value_id id) {
    return std::ranges::count(names, model.values[id].name) > 0 && detail::growing_axis(model.values[id]);
  });
  for (const value_id id : model.inputs) {
    if (has_cache && detail::follows_from_tokens(model.values[id])) names.push_back(model.values[id].name);
  }
  return names;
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

REQUANT_API std::optional<std::size_t> feedback::lone_tokens(const std::vector<tensor>& inputs) const {
  const graph& network = session_->model();
  std::vector<std::size_t> given;
  bool lacks_any = false;
  for (std::size_t i = 0; i < std::min(inputs.size(), network.inputs.size()); ++i) {
    if (detail::follows_from_tokens(network.values[network.inputs[i]])) {
      lacks_any = lacks_any || inputs[i].size() == 0;
    } else if (std::ranges::count(links_, i, &link::input) == 0) {
      given.push_back(i);
    }
  }
  const bool is_lone = lacks_any && !links_.empty() && given.size() == 1 && inputs[given.front()].rank() == 2;
  return is_lone ? std::optional(given.front()) : std::nullopt;
}

REQUANT_API void feedback::fill_token_inputs(std::vector<tensor>& inputs) const {
  const std::optional<std::size_t> tokens = lone_tokens(inputs);
  if (!tokens) return;
  const graph& network = session_->model();
  detail::token_counts counts{inputs[*tokens].extents()[0], 0, inputs[*tokens].extents()[1]};
  for (const link& each : links_) {
    const std::optional<std::size_t> axis = detail::growing_axis(network.values[network.inputs[each.input]]);
    if (axis && *axis < inputs.at(each.input).rank()) counts.past = inputs[each.input].extents()[*axis];
  }
  for (std::size_t i = 0; i < std::min(inputs.size(), network.inputs.size()); ++i) {
    const value& declared = network.values[network.inputs[i]];
    if (!detail::follows_from_tokens(declared) || inputs[i].size() > 0) continue;
    inputs[i] = declared.name == detail::usual_mask_name ? counts.mask(declared.type, counts.past + counts.added)
                                                         : counts.positions(declared.type);
  }
}

REQUANT_API std::vector<tensor> feedback::run(std::vector<tensor>& inputs) {
  for (std::size_t i = 0; i < state_.size(); ++i) {
    inputs.at(links_[i].input) = state_[i];
  }
  fill_token_inputs(inputs);
  std::vector<tensor> outputs = session_->run(inputs);
  state_.resize(links_.size());
  std::ranges::transform(links_, state_.begin(), [&](const link& each) { return outputs[each.output]; });
  return outputs;
}

}  // namespace requant
