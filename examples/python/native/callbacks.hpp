// Python objects in the parts of the library that a program may write. Each takes the interpreter's lock when it is
// called. A Python exception passes through the library, which recovers only from its own.
#pragma once

#include <memory>

#include <requant/evaluate/metric.hpp>

#include "arrays.hpp"
#include "cli/sample_supply.hpp"

namespace binding {

/// A reference that may be copied and dropped without the lock.
using shared_object = std::shared_ptr<const nb::object>;

shared_object share(nb::handle object);

/// Also raises KeyboardInterrupt after Ctrl-C.
cli::progress_function progress_from(nb::handle callable);

/// Gathers all outputs and labels, and then calls `callable` with them. Without labels, it has the float outputs.
std::unique_ptr<requant::metric> metric_from(shared_object callable);

/// Over a `SampleSupply` of _samples.py.
class python_supply final : public cli::sample_supply {
 public:
  explicit python_supply(nb::handle supply);

  std::string name() const override { return name_; }
  std::size_t open(const std::vector<requant::fed_input>& inputs) override;
  std::vector<std::optional<requant::tensor>> read(std::size_t index) override;
  cli::sample_labels labels() override;

  /// The arrays of each sample's label; null if there are no labels.
  std::unique_ptr<requant::data_source> label_source() const;

 private:
  shared_object supply_;
  std::string name_;
};

}  // namespace binding
