// Running a language model token by token, with its key and value cache kept inside.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <requant/runtime/plan.hpp>
#include <requant/runtime/token_inputs.hpp>

namespace requant {

struct decoder_options {
  // The inputs that the decoder fills, if the model has them.
  std::string mask{detail::usual_mask_name};
  std::string positions{detail::usual_positions_name};

  std::size_t capacity = 64;  ///< the tokens that there is room for at first; it doubles when they are more
};

namespace detail {

class decoder_state;

}  // namespace detail

/// A cache is any output that is one of the model's inputs with something appended. It stays here, in integers if the
/// model is quantized, and grows in place. Its free room is masked as padding, so one plan serves every length up to
/// the capacity; a model that lacks the mask or the positions is planned for each length. For one thread at a time.
class decoder {
 public:
  /// Refuses a model without a cache.
  REQUANT_API explicit decoder(graph model, const decoder_options& choices = {}, const plan_options& options = {},
                               const registry& operators = builtin_operators());
  decoder(decoder&&) noexcept;
  decoder& operator=(decoder&&) noexcept;
  ~decoder();

  /// Takes the model's other inputs, in its order, of which the first is the new tokens: [batch, count, ...]. Gives the
  /// outputs that are no cache. If it throws, the tokens are not added.
  REQUANT_API std::vector<tensor> run(std::span<const tensor> inputs);

  REQUANT_LAZY std::vector<tensor> run(std::initializer_list<tensor> inputs) { return run(std::span(inputs)); }

  /// How many tokens of each sequence it has seen.
  REQUANT_API std::size_t length() const noexcept;

  /// Starts a new sequence.
  REQUANT_API void reset() noexcept;

 private:
  std::unique_ptr<detail::decoder_state> state_;
};

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/runtime/decoder.ipp>
#endif
