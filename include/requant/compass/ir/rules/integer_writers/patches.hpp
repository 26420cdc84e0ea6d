// Writing pools in bins, morphology and sums of patches in integers.
#pragma once

#include <algorithm>
#include <cstdint>

#include <requant/compass/ir/rules/integer_writers/parameters.hpp>
#include <requant/compass/ir/rules/patches.hpp>

namespace requant::detail::compass {

/// The result keeps the input's codes.
REQUANT_LAZY void write_integer_bins(node_export& out) {
  compute_as(out, 0, out.bottom(0));
  if (out.source.is<ops::adaptive_pool>()) return write_adaptive_pool(out);
  write_fractional_pool(out);
}

/// The steps of the input and of the weights are a power of two apart.
REQUANT_LAZY void write_integer_morphology(node_export& out) {
  const port x = out.bottom(0);
  const tensor reals = real_constant(out, 1);
  port weights = plain_port(x.format.bits <= 8 ? dtype::int8 : dtype::int16, {});
  const double steps = std::max(greatest_magnitude(reals) * x.scale, 0x1p-8);
  const int finer = std::clamp(floor_log2(static_cast<double>(weights.codes.max) / steps), -15, 7);
  weights.scale = x.scale * static_cast<float>(power_of_two(finer));
  const std::int64_t of_input = std::int64_t{1} << std::max(finer, 0);

  layer& added = add_morphology(out);
  set_coded(added, "weights", reals, weights);
  set_scales(added, "weights", weights.quantized().maps);
  set_factors(added, rescaling(double{out.top().scale} / x.scale / static_cast<double>(of_input)), of_input,
              std::int64_t{1} << std::max(-finer, 0));
}

REQUANT_LAZY void write_integer_col2im(node_export& out) {
  if (out.top().rank() != 4) {
    leave_integers(out);
    add_col2im(out);
    return;
  }
  const port x = read_as(out, 0, without_zero_point(out.bottom(0)));
  set_multiplier(add_col2im(out), rescaling(double{out.top().scale} / x.scale));
}

}  // namespace requant::detail::compass
