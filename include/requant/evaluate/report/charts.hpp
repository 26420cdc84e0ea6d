// The pictures in a report, as SVG.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <requant/core/decimal.hpp>
#include <requant/core/error.hpp>
#include <requant/evaluate/report/contents.hpp>
#include <requant/evaluate/report/markup.hpp>

namespace requant::detail {

REQUANT_LAZY markup picture(std::string kind, double width, double height, const std::string& label,
                            const markup& shapes) {
  return markup::element("svg",
                         {{"class", std::move(kind)},
                          {"viewBox", text("0 0 ", decimal(width, 0), " ", decimal(height, 0))},
                          {"role", "img"},
                          {"aria-label", label}},
                         shapes);
}

/// Bars of logarithmic height, over a band that marks the range of the codes.
REQUANT_LAZY markup histogram_picture(const layer_report& layer) {
  constexpr double width = 180;
  constexpr double height = 32;
  const auto x_of = [&](double number) {
    return width * (number - layer.histogram_range.min) / (layer.histogram_range.max - layer.histogram_range.min);
  };
  const auto level = [](std::uint64_t count) { return std::log1p(static_cast<double>(count)); };
  const double tallest = layer.histogram.empty() ? 1 : std::max(level(std::ranges::max(layer.histogram)), 1.0);
  std::string outline = text("M0 ", decimal(height, 0));
  for (const std::uint64_t count : layer.histogram) {
    outline += text("V", decimal(height * (1 - level(count) / tallest), 1), "h",
                    decimal(width / static_cast<double>(layer.histogram.size()), 1));
  }
  const markup band = markup::element("rect", {{"x", decimal(x_of(layer.range.min), 1)},
                                               {"width", decimal(x_of(layer.range.max) - x_of(layer.range.min), 1)},
                                               {"height", decimal(height, 0)}});
  return picture("histogram", width, height, "Histogram of the float values",
                 band + markup::element("path", {{"d", text(outline, "V", decimal(height, 0), "Z")}}));
}

/// SQNR against depth: a line for the real run, and a dot for each layer alone.
class depth_chart {
 public:
  REQUANT_LAZY explicit depth_chart(std::span<const layer_report> layers) : in_order_(layers.size()) {
    std::ranges::transform(layers, in_order_.begin(), [](const layer_report& layer) { return &layer; });
    std::ranges::sort(in_order_, {}, &layer_report::position);
  }

  REQUANT_LAZY markup draw() const {
    markup shapes = grid();
    std::string points;
    markup dots;
    for (std::size_t index = 0; index < in_order_.size(); ++index) {
      const layer_report& layer = *in_order_[index];
      points += text(x_of(index), ",", y_of(layer.accumulated_sqnr_db), " ");
      if (!layer.own_sqnr_db) continue;
      const markup tip = markup::element("title", {}, text(layer.name, ": ", decimal(*layer.own_sqnr_db, 1), " dB"));
      const markup dot =
          markup::element("circle", {{"cx", x_of(index)}, {"cy", y_of(*layer.own_sqnr_db)}, {"r", "3.5"}}, tip);
      dots += markup::element("a", {{"href", text("#layer-", layer.position)}}, dot);
    }
    shapes += markup::element("polyline", {{"points", points}}) + dots;
    return picture("depth", width, height, "SQNR of each layer, from the input to the output", shapes);
  }

 private:
  static constexpr double width = 1200;
  static constexpr double height = 200;
  static constexpr double margin = 10;
  static constexpr double label_width = 56;
  static constexpr int highest_db = 60;

  REQUANT_LAZY std::string x_of(std::size_t index) const {
    const double share = (static_cast<double>(index) + 0.5) / static_cast<double>(in_order_.size());
    return decimal(label_width + share * (width - label_width), 1);
  }

  REQUANT_LAZY static std::string y_of(double decibels) {
    return decimal(margin + (1 - std::clamp(decibels / highest_db, 0.0, 1.0)) * (height - 2 * margin), 1);
  }

  REQUANT_LAZY static markup grid() {
    markup lines;
    for (int decibels = 0; decibels <= highest_db; decibels += 10) {
      const std::string y = y_of(decibels);
      lines +=
          markup::element("line", {{"x1", decimal(label_width, 0)}, {"x2", decimal(width, 0)}, {"y1", y}, {"y2", y}});
      lines += markup::element("text", {{"x", decimal(label_width - 8, 0)}, {"y", y}}, text(decibels, " dB"));
    }
    return lines;
  }

  std::vector<const layer_report*> in_order_;
};

}  // namespace requant::detail
