// HeatmapMaxKeypoint, in the integers of a quantized model.
#pragma once

#include <cstdint>

#include <requant/compass/ir/rules/decoders.hpp>
#include <requant/compass/ir/term.hpp>

namespace requant::detail::compass {

/// The top of the quadratic through a peak and its eight neighbours.
struct fitted_peak {
  term x;  ///< from the peak, with 8 fraction bits, and at most a pixel and a half
  term y;
  term score;  ///< with 16 fraction bits
};

/// `at(down, across)` gives the neighbours. Slopes and curvatures are four times what they would be in pixels.
template <class At>
fitted_peak fit_peak(const At& at) {
  const term peak = at(0, 0);
  const term fall_x = (at(0, -1) - at(0, 1)) * 2;
  const term fall_y = (at(-1, 0) - at(1, 0)) * 2;
  const term xx = (at(0, -1) + at(0, 1) - peak * 2) * 4;
  const term yy = (at(-1, 0) + at(1, 0) - peak * 2) * 4;
  const term xy = at(1, 1) - at(1, -1) - at(-1, 1) + at(-1, -1);
  const term determinant = xx * yy - xy * xy;
  const term free_x = quotient_or_zero((yy * fall_x - xy * fall_y) * 256, determinant);
  const term free_y = quotient_or_zero((xx * fall_y - xy * fall_x) * 256, determinant);

  constexpr std::int64_t furthest = 384;
  const term factor = peak.number(furthest * 256) / free_x.magnitude().at_least(free_y.magnitude()).at_least(furthest);
  const term x = (free_x * factor) >> 8;
  const term y = (free_y * factor) >> 8;
  const term curve = ((xx * x + xy * y) * x + (xy * x + yy * y) * y) >> 3;
  return {x, y, (peak << 16) - (fall_x * x + fall_y * y) * 64 + curve};
}

REQUANT_LAZY void exact_heatmap(layer_import& in) {
  require(!in.layer.flag("issoftmax", false), "'isSoftmax' must be 0");
  const shape given = extents_of(in.layer.bottom(0), 4);
  const std::int64_t side = given[1];
  require(side > 1 && given[2] == side, "its heatmaps must be squares of more than a pixel");
  const term maps = steps_of(in, 0).shaped({given[0], side * side, given[3]}).permuted({0, 2, 1});
  const term place = maps.apply(ops::arg_max::name, {}, {{"axis", 2}});
  const term row = place / side;
  const term column = place - row * side;
  const auto mirrored = [&](const term& index) { return index.if_equal(side, side - 2, index.magnitude()); };
  const fitted_peak fit = fit_peak([&](int down, int across) {
    return maps.apply(ops::gather_elements::name, {mirrored(row + down) * side + mirrored(column + across)},
                      {{"axis", 2}});
  });

  const term boxes = steps_of(in, 1).shaped({given[0], 1, -1});
  const auto in_box = [&](std::int64_t axis, const term& pixel, const term& past) {
    const term start = boxes.at(axis, 2);
    return start * (side * 256) + (pixel * 256 + 128 + past) * (boxes.at(axis + 2, 2) - start).at_least(1);
  };
  const multiplier of_score = stored_multiplier(in.layer, "score_");
  const multiplier of_box = stored_multiplier(in.layer, "box_");
  const term points(in, in.concat({in_box(0, column, fit.x), in_box(1, row, fit.y)}, 2));
  set_top_steps(in, 0, fit.score.scaled({of_score.mantissa, of_score.shift + 16}));
  set_top_steps(in, 1, points.scaled({of_box.mantissa, of_box.shift + 8}));
  if (in.layer.tops.size() > 2) in.set_top(2, place * 0);
}

}  // namespace requant::detail::compass
