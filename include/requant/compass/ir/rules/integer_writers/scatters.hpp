// Writing ScatterElements and ScatterND in integers.
#pragma once

#include <requant/compass/ir/rules/integer_writers/parameters.hpp>
#include <requant/compass/ir/rules/scatters.hpp>

namespace requant::detail::compass {

/// ScatterElements keeps its products in 16 bits at the result's scale, and ScatterND in 32.
REQUANT_LAZY void write_scattered_products(node_export& out) {
  const port data = out.bottom(0);
  const multiplier of_updates = rescaling(1.0 / out.bottom(2).scale);
  if (out.source.is<ops::scatter_elements>()) {
    const port y =
        compute_as(out, 0, out.output().quantized ? words_reaching(greatest_magnitude(out.top())) : out.top());
    return set_multiplier_list(add_scatter(out), {rescaling(double{y.scale} / data.scale), of_updates});
  }
  const multiplier finer{data.format.bits <= 8 ? 256 : 1, 0};
  const port y = compute_as(out, 0, with_true_sign(out.top()));
  set_multiplier_list(add_scatter(out), {rescaling(y.scale / finer.value() / data.scale), finer, of_updates});
}

REQUANT_LAZY void write_integer_scatter(node_export& out) {
  if (out.as<ops::scatter_elements>().reduction == "mul") return write_scattered_products(out);
  const port y = compute_as(out, 0, with_true_sign(out.top()));
  read_as(out, 0, y);
  read_as(out, 2, y);
  set_factors(add_scatter(out), {1, 0});
}

}  // namespace requant::detail::compass
