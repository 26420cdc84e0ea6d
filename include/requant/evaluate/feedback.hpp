// Running a model whose state is an output that returns as an input.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <requant/graph/data_source.hpp>
#include <requant/runtime/session.hpp>
#include <requant/runtime/token_inputs.hpp>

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

/// `count` of the tokens [batch, length] of each sequence.
REQUANT_API tensor some_tokens(const tensor& tokens, std::int64_t first, std::int64_t count);

}  // namespace detail

/// `carried`, with a pair of names for each match of a pattern.
REQUANT_API std::vector<carry> matched_carries(const graph& model, const std::vector<carry>& carried);

/// The inputs that samples may lack: the carried ones and, if those are caches, "attention_mask" and "position_ids".
REQUANT_API std::vector<std::string> optional_inputs(const graph& model, const std::vector<carry>& carried);

/// Runs samples in order. The first keeps its own carried inputs; each later one gets the outputs of the one before.
/// A language model's mask or positions that have no elements are filled for the tokens so far.
class feedback {
 public:
  REQUANT_API feedback(session& model, const std::vector<carry>& carried);

  /// Replaces the carried tensors among `inputs`, and runs the model.
  REQUANT_API std::vector<tensor> run(std::vector<tensor>& inputs);

  /// The position among `inputs` of the tokens, if it is they alone that `run` is given.
  REQUANT_API std::optional<std::size_t> lone_tokens(const std::vector<tensor>& inputs) const;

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

  REQUANT_API void fill_token_inputs(std::vector<tensor>& inputs) const;

  session* session_;
  std::vector<link> links_;
  std::vector<tensor> state_;
};

namespace detail {

REQUANT_LAZY class carried_samples final : public data_source {
 public:
  carried_samples(data_source& samples, session& model, const std::vector<carry>& carried)
      : samples_(&samples), loop_(model, carried) {
    if (samples.size() > 0) tokens_ = loop_.lone_tokens(samples.sample(0));
  }

  std::string name() const override { return samples_->name(); }
  std::size_t size() const override { return samples_->size() * (tokens_ ? 2 : 1); }

  std::vector<tensor> sample(std::size_t index) override {
    if (tokens_) return part_of_sequence(index / 2, index % 2 == 1);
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
  /// Each sequence starts with an empty cache. It is a prompt of all tokens but the last, and then a step with that.
  std::vector<tensor> part_of_sequence(std::size_t sequence, bool is_step) {
    const std::vector<tensor> whole = samples_->sample(sequence);
    const tensor& tokens = whole.at(*tokens_);
    const std::int64_t length = tokens.extents().at(1);
    require(length >= 2, name(), ": sequence ", sequence, " needs at least two tokens, for a prompt and a step");
    const auto run_on = [&](std::int64_t first, std::int64_t count) {
      std::vector<tensor> inputs = whole;
      inputs[*tokens_] = some_tokens(tokens, first, count);
      loop_.run(inputs);
      return inputs;
    };
    loop_.reset();
    const std::vector<tensor> prompt = run_on(0, length - 1);
    return is_step ? run_on(length - 1, 1) : prompt;
  }

  data_source* samples_;
  feedback loop_;
  std::size_t next_ = 0;
  std::optional<std::size_t> tokens_;  ///< see `feedback::lone_tokens`
};

}  // namespace detail

/// Samples whose carried inputs are what `model` computed from the samples before: the states to calibrate on. Make it
/// as `carried_data(samples, model, carried)`. A language model's samples of tokens alone are each a text of its own,
/// and give two: a prompt and a step.
using carried_data = detail::carried_samples<>;

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/evaluate/feedback.ipp>
#endif
