#include "callbacks.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

namespace binding {
namespace {

using sample_tensors = std::vector<std::vector<requant::tensor>>;

class python_metric final : public requant::metric {
 public:
  explicit python_metric(shared_object callable) : callable_(std::move(callable)) {}

  void add(const requant::scored_sample& sample) override {
    const std::span<const requant::tensor> expected = sample.labels.empty() ? sample.reference : sample.labels;
    outputs_.emplace_back(sample.outputs.begin(), sample.outputs.end());
    labels_.emplace_back(expected.begin(), expected.end());
  }

  double result() const override {
    const nb::gil_scoped_acquire lock;
    return nb::cast<double>((*callable_)(lists_of(outputs_), lists_of(labels_)));
  }

 private:
  static nb::list lists_of(const sample_tensors& samples) {
    nb::list lists;
    for (const std::vector<requant::tensor>& sample : samples) {
      lists.append(arrays_of(sample));
    }
    return lists;
  }

  shared_object callable_;
  sample_tensors outputs_;
  sample_tensors labels_;
};

}  // namespace

shared_object share(nb::handle object) {
  return {new nb::object(nb::borrow(object)), [](const nb::object* held) {
            const nb::gil_scoped_acquire lock;
            delete held;
          }};
}

cli::progress_function progress_from(nb::handle callable) {
  return [shown = share(callable)](std::string_view stage, std::size_t done, std::size_t total) {
    const nb::gil_scoped_acquire lock;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    (*shown)(stage, done, total);
  };
}

std::unique_ptr<requant::metric> metric_from(shared_object callable) {
  return std::make_unique<python_metric>(std::move(callable));
}

python_supply::python_supply(nb::handle supply)
    : supply_(share(supply)), name_(nb::cast<std::string>(supply.attr("name"))) {}

std::size_t python_supply::open(const std::vector<requant::fed_input>& inputs) {
  const nb::gil_scoped_acquire lock;
  nb::list described;
  for (const requant::fed_input& input : inputs) {
    described.append(nb::make_tuple(input.declared.name, input.declared.extents, input.is_optional));
  }
  return nb::cast<std::size_t>(supply_->attr("open")(described, requant::current_limits().memory_bytes));
}

std::vector<std::optional<requant::tensor>> python_supply::read(std::size_t index) {
  const nb::gil_scoped_acquire lock;
  const nb::object sample = supply_->attr("read")(index);
  std::vector<std::optional<requant::tensor>> tensors;
  for (const nb::handle given : sample) {
    tensors.push_back(given.is_none() ? std::nullopt : std::optional(copy_of(nb::cast<array>(given))));
  }
  return tensors;
}

cli::sample_labels python_supply::labels() {
  const nb::gil_scoped_acquire lock;
  const nb::object stacked = supply_->attr("stacked_labels")();
  if (stacked.is_none()) return {std::nullopt, label_source()};
  return {.stacked = copy_of(nb::cast<array>(stacked))};
}

std::unique_ptr<requant::data_source> python_supply::label_source() const {
  const nb::gil_scoped_acquire lock;
  sample_tensors labels;
  for (const auto& label : nb::cast<std::vector<std::vector<array>>>(supply_->attr("labels")())) {
    std::ranges::transform(label, std::back_inserter(labels.emplace_back()), copy_of);
  }
  return labels.empty() ? nullptr : std::make_unique<requant::sample_list>(std::move(labels));
}

}  // namespace binding
