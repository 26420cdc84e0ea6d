// Layers that carry a state along a sequence.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/graph/family.hpp>

namespace requant {
namespace detail {

/// The attributes that the three share.
struct recurrent_attributes {
  std::optional<std::int64_t> hidden_size;
  std::string direction = "forward";
  bool layout = false;  ///< whether the batch axis comes first
  std::optional<float> clip;
  std::optional<float> cell_clip;  ///< the greatest magnitude of an LSTM's cell state
  std::vector<std::string> activations;
  std::vector<float> activation_alpha;
  std::vector<float> activation_beta;
  float state_bound = 1;  ///< in the integer form, the greatest magnitude of h that R can read

  void fields(auto& visit) {
    visit("hidden_size", hidden_size);
    visit("direction", direction);
    visit("layout", layout);
    visit("clip", clip);
    visit("activations", activations);
    visit("activation_alpha", activation_alpha);
    visit("activation_beta", activation_beta);
    visit("state_bound", state_bound);
  }
};

}  // namespace detail

namespace ops {

/// (X, W, R, B?, sequence_lens?, initial_h?) -> (Y?, Y_h?)
struct rnn : detail::recurrent_attributes {
  static constexpr std::string_view name = "RNN";
};

/// The same operands. The rows of W and R are those of the update gate, the reset gate and the candidate.
struct gru : detail::recurrent_attributes {
  static constexpr std::string_view name = "GRU";

  bool linear_before_reset = false;

  void fields(auto& visit) {
    recurrent_attributes::fields(visit);
    visit("linear_before_reset", linear_before_reset);
  }
};

/// (X, W, R, B?, sequence_lens?, initial_h?, initial_c?, P?) -> (Y?, Y_h?, Y_c?). The rows of W and R are those of the
/// input, output and forget gates and the candidate.
struct lstm : detail::recurrent_attributes {
  static constexpr std::string_view name = "LSTM";

  bool input_forget = false;

  void fields(auto& visit) {
    recurrent_attributes::fields(visit);
    visit("input_forget", input_forget);
    visit("cell_clip", cell_clip);
  }
};

using recurrent_family = family<rnn, gru, lstm>;

}  // namespace ops
}  // namespace requant
