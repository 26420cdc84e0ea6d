// Making numbers from outside fit the inputs of a model.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// `numbers` in the type of `input`, whose shape they must have. Floats may round, but an integer type must hold every
/// value exactly.
REQUANT_API tensor fitted_to_input(const value& input, tensor numbers);

/// An input of a model, and what it is where the data lacks it.
struct fed_input {
  value declared{};
  bool is_optional = false;
  std::optional<shape> start{};  ///< of an optional input whose rank is known

  /// A symbolic axis along which the model appends to the input is empty, as a cache's is, and so is that of a
  /// language model's mask and positions, for `feedback` to fill. Any other is 1.
  REQUANT_API tensor zeros() const;
};

/// The inputs in the model's order, for a `data_source` whose samples may lack those in `optional_inputs`.
REQUANT_API std::vector<fed_input> fed_inputs(const graph& model, const std::vector<std::string>& optional_inputs,
                                              const registry& operators = builtin_operators());

namespace detail {

/// A shape for a message, with "?" for a symbolic axis.
REQUANT_API std::string describe_extents(const shape& extents);

REQUANT_API bool accepts_shape(const value& input, const shape& extents);
REQUANT_API void require_shape(const value& input, const shape& extents);

/// The input's shape with every symbolic axis 1.
REQUANT_API shape smallest_extents(const value& input);

/// `numbers` as `type`. Floats may round, but an integer type must hold every value exactly.
REQUANT_API tensor converted_exactly(tensor numbers, dtype type);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/data/model_inputs.ipp>
#endif
