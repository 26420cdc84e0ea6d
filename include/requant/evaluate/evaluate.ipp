// Running a model and its reference on each sample.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include <requant/evaluate/evaluate.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant {
namespace detail {

/// The items at `positions`, in that order.
template <class Item>
std::vector<Item> picked(const std::vector<Item>& items, const std::vector<std::size_t>& positions) {
  std::vector<Item> chosen(positions.size());
  std::ranges::transform(positions, chosen.begin(), [&](std::size_t position) { return items[position]; });
  return chosen;
}

/// Where each of `wanted` is among `names`. A lone name matches a lone name, whatever they are.
REQUANT_LAZY std::vector<std::size_t> positions_of(const std::vector<std::string>& wanted,
                                                   const std::vector<std::string>& names, const char* role) {
  if (wanted.size() == 1 && names.size() == 1) return {0};
  std::vector<std::size_t> positions(wanted.size());
  std::ranges::transform(wanted, positions.begin(),
                         [&](const std::string& name) { return position_of(name, names, role); });
  return positions;
}

/// Runs one model from a fresh state on inputs called `input_names`, and keeps the outputs called `output_names`.
class contender {
 public:
  REQUANT_LAZY contender(session& model, const std::vector<std::string>& input_names,
                         const std::vector<std::string>& output_names, const std::vector<carry>& carried)
      : network_(&model.model()),
        loop_(model, carried),
        inputs_(positions_of(names_of(*network_, network_->inputs), input_names, "input")),
        outputs_(positions_of(output_names, names_of(*network_, network_->outputs), "output")) {
    loop_.reset();
  }

  REQUANT_LAZY std::vector<tensor> run(const std::vector<tensor>& sample, clipping_meter* clipping = nullptr) {
    std::vector<tensor> inputs;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      inputs.push_back(converted(sample.at(inputs_[i]), network_->values[network_->inputs[i]].type));
    }
    const std::vector<tensor> outputs = loop_.run(inputs);
    if (clipping != nullptr) clipping->add(inputs);
    return picked(outputs, outputs_);
  }

 private:
  const graph* network_;
  feedback loop_;
  std::vector<std::size_t> inputs_;
  std::vector<std::size_t> outputs_;
};

REQUANT_API tensor row_of(const tensor& rows, std::size_t index) {
  tensor row(rows.type(), {rows.extents().begin() + 1, rows.extents().end()});
  std::ranges::copy(rows.bytes().subspan(index * row.bytes().size(), row.bytes().size()), row.bytes().begin());
  return row;
}

REQUANT_LAZY std::vector<tensor> labels_at(std::size_t index, const evaluate_options& options) {
  if (options.label_source != nullptr) return options.label_source->sample(index);
  if (options.labels != nullptr) return {row_of(*options.labels, index)};
  return {};
}

}  // namespace detail

REQUANT_API void evaluate(session& model, data_source& data, std::span<const std::unique_ptr<metric>> metrics,
                          const evaluate_options& options) {
  if (const tensor* labels = options.labels) {
    detail::require(labels->rank() > 0 && std::cmp_equal(labels->extents().front(), data.size()),
                    "the labels have the shape ", labels->extents(), ", but ", data.name(), " holds ", data.size(),
                    " samples");
  }
  if (const data_source* labels = options.label_source) {
    detail::require(labels->size() == data.size(), labels->name(), " holds ", labels->size(), " labels, but ",
                    data.name(), " holds ", data.size(), " samples");
  }
  const std::vector<std::string> inputs = detail::names_of(model.model(), model.model().inputs);
  std::vector<std::string> scored = detail::names_of(model.model(), model.model().outputs);
  for (const carry& state : matched_carries(model.model(), options.carried)) {
    std::erase(scored, state.output);
  }
  detail::require(!scored.empty(), "the model has no output to score");

  detail::contender subject(model, inputs, scored, options.carried);
  std::optional<detail::contender> reference;
  if (options.reference != nullptr) {
    detail::within("the reference", [&] { reference.emplace(*options.reference, inputs, scored, options.carried); });
  }

  for (std::size_t index = 0; index < data.size(); ++index) {
    const std::vector<tensor> sample = data.sample(index);
    detail::within(detail::text(data.name(), ": sample ", index), [&] {
      const std::vector<tensor> outputs = subject.run(sample, options.clipping);
      const std::vector<tensor> expected = reference ? reference->run(sample) : std::vector<tensor>{};
      for (std::size_t i = 0; i < expected.size(); ++i) {
        detail::require(outputs[i].size() == expected[i].size(), "output '", scored[i], "' has the shape ",
                        outputs[i].extents(), ", but the reference's has ", expected[i].extents());
      }
      const std::vector<tensor> labels = detail::labels_at(index, options);
      for (const auto& figure : metrics) {
        figure->add({outputs, expected, labels.empty() ? nullptr : labels.data(), labels});
      }
    });
  }
}

}  // namespace requant
