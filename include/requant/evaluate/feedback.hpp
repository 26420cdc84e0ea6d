// Running a model whose state is an output that returns as an input.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/data_source.hpp>
#include <requant/runtime/session.hpp>

namespace requant {

/// The model's output `output` becomes its input `input` for the next sample. If both names hold a *, as "present.*"
/// and "past.*" do, each output that matches feeds the input with the same letters in the place of its *.
struct carry {
  std::string output;
  std::string input;
};

namespace detail {

inline std::vector<std::string> names_of(const graph& model, const std::vector<value_id>& ids) {
  std::vector<std::string> names(ids.size());
  std::ranges::transform(ids, names.begin(), [&](value_id id) { return model.values[id].name; });
  return names;
}

/// `role` is "input" or "output".
inline std::size_t position_of(const std::string& name, const std::vector<std::string>& names, const char* role) {
  const auto found = std::ranges::find(names, name);
  require(found != names.end(), "the model has no ", role, " '", name, "', only ", names);
  return static_cast<std::size_t>(found - names.begin());
}

/// The letters that the * in `wildcard` stands for in `name`; none if that does not match.
inline std::optional<std::string> matched_by_star(const std::string& wildcard, const std::string& name) {
  const std::size_t star = wildcard.find('*');
  const bool matches = name.size() + 1 >= wildcard.size() && name.starts_with(wildcard.substr(0, star)) &&
                       name.ends_with(wildcard.substr(star + 1));
  return matches ? std::optional(name.substr(star, name.size() + 1 - wildcard.size())) : std::nullopt;
}

/// `carried`, with a pair of names for each match of a pattern.
inline std::vector<carry> matched_carries(const graph& model, const std::vector<carry>& carried) {
  const std::vector<std::string> outputs = names_of(model, model.outputs);
  std::vector<carry> pairs;
  for (const auto& [output, input] : carried) {
    if (output.find('*') == std::string::npos || std::ranges::count(outputs, output) > 0) {
      pairs.push_back({output, input});
      continue;
    }
    require(std::ranges::count(output, '*') == 1 && std::ranges::count(input, '*') == 1, "'", output, "' and '", input,
            "' need one * each");
    const std::size_t before = pairs.size();
    for (const std::string& name : outputs) {
      const std::optional<std::string> letters = matched_by_star(output, name);
      if (letters) pairs.push_back({name, std::string(input).replace(input.find('*'), 1, *letters)});
    }
    require(pairs.size() > before, "no output of the model matches '", output, "'; it has ", outputs);
  }
  return pairs;
}

}  // namespace detail

/// Runs samples in order. The first keeps its own carried inputs; each later one gets the outputs of the one before.
class feedback {
 public:
  feedback(session& model, const std::vector<carry>& carried) : session_(&model) {
    const graph& network = model.model();
    for (const auto& [output, input] : detail::matched_carries(network, carried)) {
      const link added{detail::position_of(output, detail::names_of(network, network.outputs), "output"),
                       detail::position_of(input, detail::names_of(network, network.inputs), "input")};
      detail::require(network.values[network.outputs[added.output]].quantized ==
                          network.values[network.inputs[added.input]].quantized,
                      "the codes of output '", output, "' cannot feed input '", input, "', which has another scale");
      links_.push_back(added);
    }
  }

  /// Replaces the carried tensors among `inputs`, and runs the model.
  std::vector<tensor> run(std::vector<tensor>& inputs) {
    for (std::size_t i = 0; i < state_.size(); ++i) {
      inputs.at(links_[i].input) = state_[i];
    }
    std::vector<tensor> outputs = session_->run(inputs);
    state_.resize(links_.size());
    std::ranges::transform(links_, state_.begin(), [&](const link& each) { return outputs[each.output]; });
    return outputs;
  }

  /// Makes the next sample the first.
  void reset() {
    state_.clear();
    session_->reset();
  }

 private:
  struct link {
    std::size_t output;
    std::size_t input;
  };

  session* session_;
  std::vector<link> links_;
  std::vector<tensor> state_;
};

/// Samples whose carried inputs are what `model` computed from the samples before: the states to calibrate on.
class carried_data final : public data_source {
 public:
  carried_data(data_source& samples, session& model, const std::vector<carry>& carried)
      : samples_(&samples), loop_(model, carried) {}

  std::string name() const override { return samples_->name(); }
  std::size_t size() const override { return samples_->size(); }

  std::vector<tensor> sample(std::size_t index) override {
    if (index < next_) {
      loop_.reset();
      next_ = 0;
    }
    std::vector<tensor> inputs;
    for (; next_ <= index; ++next_) {
      inputs = samples_->sample(next_);
      loop_.run(inputs);
    }
    return inputs;
  }

 private:
  data_source* samples_;
  feedback loop_;
  std::size_t next_ = 0;
};

}  // namespace requant
