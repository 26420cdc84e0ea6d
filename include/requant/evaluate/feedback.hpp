// Running a model whose state is an output that returns as an input.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <requant/graph/data_source.hpp>
#include <requant/runtime/session.hpp>

namespace requant {

/// The model's output `output` becomes its input `input` for the next sample. If both names hold a *, as "present.*"
/// and "past.*" do, each output that matches feeds the input with the same letters in the place of its *.
struct carry {
  std::string output{};
  std::string input{};
};

namespace detail {

REQUANT_API std::vector<std::string> names_of(const graph& model, const std::vector<value_id>& ids);

/// `role` is "input" or "output".
REQUANT_API std::size_t position_of(const std::string& name, const std::vector<std::string>& names, const char* role);

}  // namespace detail

/// `carried`, with a pair of names for each match of a pattern.
REQUANT_API std::vector<carry> matched_carries(const graph& model, const std::vector<carry>& carried);

/// Runs samples in order. The first keeps its own carried inputs; each later one gets the outputs of the one before.
class feedback {
 public:
  REQUANT_API feedback(session& model, const std::vector<carry>& carried);

  /// Replaces the carried tensors among `inputs`, and runs the model.
  REQUANT_API std::vector<tensor> run(std::vector<tensor>& inputs);

  /// Makes the next sample the first.
  REQUANT_LAZY void reset() {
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

namespace detail {

REQUANT_LAZY class carried_samples final : public data_source {
 public:
  carried_samples(data_source& samples, session& model, const std::vector<carry>& carried)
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

}  // namespace detail

/// Samples whose carried inputs are what `model` computed from the samples before: the states to calibrate on. Make it
/// as `carried_data(samples, model, carried)`.
using carried_data = detail::carried_samples<>;

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/evaluate/feedback.ipp>
#endif
