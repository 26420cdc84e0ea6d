// What a report says.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <requant/evaluate/quantize_result.hpp>
#include <requant/quant/affine.hpp>

namespace requant {

/// One layer of an integer model, measured against the float model. Values are its first output.
struct layer_report {
  std::string name{};
  std::string op{};
  std::size_t position = 0;  ///< in the order in which layers run

  /// If all before it were exact. Absent for a layer that passes codes on as they are.
  std::optional<double> own_sqnr_db{};

  double accumulated_sqnr_db = 0;  ///< in the real integer run
  double cosine = 0;               ///< in the same
  double clipped_share = 0;        ///< of the float values, those outside `range`
  int activation_bits = 0;
  int weight_bits = 0;    ///< 0 if it has no weights
  std::size_t bytes = 0;  ///< of its constants

  /// A layer that is fused into the one before it takes no time of its own.
  double float_ms = 0;
  double integer_ms = 0;

  real_range range{};                      ///< that the codes cover
  real_range histogram_range{};            ///< the first and last bins also count what lies outside it
  std::vector<std::uint64_t> histogram{};  ///< of the float values

  std::string advice{};  ///< from `quantize_result::advice`; empty if that has none for it
};

struct model_report {
  std::string title{};
  std::size_t samples = 0;  ///< that the layers were measured on
  double sqnr_db = 0;       ///< as in `quantize_result`
  std::size_t float_bytes = 0;
  std::size_t integer_bytes = 0;
  double float_ms = 0;
  double integer_ms = 0;
  std::vector<std::string> float_nodes{};
  std::vector<std::string> notes{};
  std::vector<std::string> warnings{};
  std::vector<layer_report> layers{};  ///< the worst first, by their own error
  std::vector<output_accuracy> outputs{};
};

}  // namespace requant
