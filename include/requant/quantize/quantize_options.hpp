// What `quantize` takes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/evaluate/quantize_result.hpp>
#include <requant/graph/data_source.hpp>
#include <requant/graph/graph.hpp>
#include <requant/passes/float_rewrite.hpp>
#include <requant/quantize/calibrate/calibrator.hpp>
#include <requant/runtime/plan.hpp>

namespace requant {
namespace detail {
struct refinement_job;

/// When a refinement runs. One that chooses widths goes on from the default scheme's result.
enum class refinement_stage : std::uint8_t { rewrites_model, chooses_widths, tunes };
}  // namespace detail

/// Picks layers from the float model, as it is after its normalisations and activations have been fused into them.
/// An empty filter picks every layer.
using layer_filter = std::function<bool(const node&)>;

/// One step that improves on plain rounding. `refinement_called`, in quantize/refinements.hpp, makes them; a program
/// cannot add a kind of its own, and `apply` and `stage` are for the library's own use.
struct refinement {
  std::string name{};
  std::function<void(detail::refinement_job&)> apply{};
  layer_filter layers{};
  detail::refinement_stage stage = detail::refinement_stage::tunes;
};

/// What some layers get in place of the model's own settings. A layer's activations are its outputs, and an input of
/// the model counts as a layer of the type "Input". Widths that a filter sets are never widened.
struct layer_settings {
  layer_filter layers{};
  std::optional<int> weight_bits{};
  std::optional<int> activation_bits{};
  std::optional<scheme> weights{};

  /// One that is symmetric and unsigned becomes signed for a tensor that has negative numbers.
  std::optional<scheme> activations{};

  calibrator calibration{};
  calibrator weight_calibration{};
  std::optional<int>
      table_bits{};  ///< a table over more bits than these has 2^table_bits + 1 entries, and interpolates
  std::optional<bool> keep_in_float{};
};

/// Coarser weights, whose products the AVX2 kernels can sum two or four at a time in 16 bits. Sums stay exact.
enum class weight_bound : std::uint8_t { none = 0, pairs = 2, quads = 4 };

/// Limits that `quantize` meets with as few wide layers as it can, or else it throws. They go beyond a named scheme.
struct quantize_budget {
  /// The most by which the integer model's `score` may lie below the float model's.
  std::optional<double> max_drop{};
  std::function<double(const graph& model)> score{};

  /// Of all outputs together, on `samples`; by default on the calibration samples.
  std::optional<double> min_sqnr_db{};
  data_source* samples = nullptr;

  /// As `weight_bytes` counts them in the target's file.
  std::optional<std::size_t> max_bytes{};
};

/// What the consumer of the model asks beyond an arithmetic. `for_target`, in for_target.hpp, fills it in.
struct target_rules {
  std::string name{};
  int weight_bits = 8;                  ///< of the default scheme
  std::optional<scheme> activations{};  ///< in place of the arithmetic's own, at 8 bits or fewer

  /// If set, its file rounds the width of weights up to a power of two, and to at least this.
  std::optional<int> least_stored_bits{};

  bool takes_only_codes = false;  ///< so nothing is left in wide numbers or in floats to mend a result

  /// Its host converts each output with one scale, so parts that are joined there do not keep their own.
  bool joins_in_codes = false;

  /// Its one wider form has activations of 16 bits beside the same weights, and the default scheme may choose that.
  bool has_16x8 = false;

  /// What width costs there, against its cost here. It is above 1 where a tensor of 16 bits stays in float.
  double price_of_width = 1;

  std::vector<float_rewrite> float_rewrites{};

  /// Gives the model the target's own layers where they round in another way, and returns whether it changed any. The
  /// first of `sample_shapes` is the first sample's, and the rest are those of the samples that the result is checked
  /// on.
  std::function<bool(graph& model, std::span<const std::vector<shape>> sample_shapes, const registry& operators,
                     std::vector<std::string>& notes)>
      restate{};

  /// Makes the model one that the target accepts, or throws. `example` holds the shapes of the first sample.
  std::function<graph(graph model, std::span<const shape> example, std::vector<std::string>& notes)> lower{};
};

struct quantize_options {
  /// "w8a8", "w4a16", "w4b32a8", ..., which gets no search. If empty: w8a8, improved by whatever costs nothing at
  /// run time, and with more bits where they repay their time.
  std::string scheme{};

  arithmetic_kind arithmetic = arithmetic_kind::exact;

  weight_bound bound = weight_bound::none;

  /// How the model is run while it is calibrated and checked.
  plan_options running{};

  std::function<void(std::string_view stage, std::size_t done, std::size_t total)> progress{};

  /// Applied in order, except that those which rewrite the float model come first, and "best" next.
  std::vector<refinement> refine{};

  /// Of whatever a refinement draws at random.
  std::uint64_t seed = 0;

  /// How ranges are chosen; see `calibrator_called`. Tensors that `quantize` widens keep the default.
  calibrator calibration{};
  calibrator weight_calibration{};

  /// Later entries win, field by field. `layer_settings_called` makes one from text.
  std::vector<layer_settings> layers{};

  /// Rounds the scales of activations up to powers of two.
  bool power_of_two = false;

  /// By the name of a value, for the calibrator "given".
  std::map<std::string, real_range, std::less<>> given_ranges{};

  quantize_budget budget{};

  target_rules target{};

  /// For a model whose accuracy does not matter, as when only its speed is to be measured.
  bool allows_constant_data = false;

  /// Makes it an error if a node has to stay in floating point.
  bool integer_only = false;

  /// Whether to try more bits for the most sensitive layers, and to tell in the result what that would gain.
  bool measures_advice = false;
};

}  // namespace requant
