// Measuring what rounding each value, or each layer's weights, does on its own.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <requant/quantize/precision/sensitivity.hpp>

namespace requant::detail {

class damage_survey {
 public:
  /// Finds the sites of fewer than 16 bits in `quantized`, which `calibrated` made, and measures their own noise.
  REQUANT_API damage_survey(calibration& calibrated, const graph& quantized);

  std::span<const rounding_site> sites() const noexcept { return sites_; }

  /// Orders the sites by their damage to the outputs, the worst first. That takes float runs, which may last a few
  /// seconds or half as long as calibration did. If that is too few for a run a site, the sites that play the same role
  /// in different blocks are rounded together, and share the damage in proportion to their own noise.
  REQUANT_API void rank();

 private:
  // In multiply-adds: a small fraction of a second, and a few seconds.
  static constexpr double cheap_work = 1e9;
  static constexpr double affordable_work = 6e10;
  // What planning and watching a node cost, however small it is.
  static constexpr double least_node_work = 1e5;

  REQUANT_API std::span<const calibration::check> first_checks(double count) const;
  REQUANT_API void find_sites(const graph& quantized);

  /// Ties each layer's weights to the site of what they multiply, which may lie behind a transpose or a pool.
  REQUANT_API void limit_widths(const graph& quantized);
  REQUANT_API bool has_integer_weights(const node& layer, const graph& quantized) const;
  REQUANT_API void add_weights_site(const node& layer, std::size_t operand, const value& codes, int enough_bits);

  /// For each value, what widening it adds to the nodes that read it, or read it rearranged.
  REQUANT_API std::vector<double> work_around_values(const graph& model);
  REQUANT_API double measure_at_outputs(std::span<rounding_site* const> group,
                                        std::span<const calibration::check> checks) const;
  REQUANT_API graph with_rounded_weights(std::span<rounding_site* const> group) const;

  calibration& calibrated_;
  double total_work_;
  std::vector<rounding_site> sites_;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/precision/survey.ipp>
#endif
