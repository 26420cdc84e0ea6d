// A report as one page that needs no other file.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <requant/analysis/summary.hpp>
#include <requant/core/decimal.hpp>
#include <requant/evaluate/report/charts.hpp>
#include <requant/evaluate/report/contents.hpp>
#include <requant/evaluate/report/markup.hpp>

namespace requant::detail {

inline constexpr std::string_view report_style = R"css(
:root { color-scheme: light dark; --ink: #1c2430; --faint: #5d6878; --paper: #fff; --rule: #dde2e9; --band: #e3edfb;
        --line: #1f62c4; --dot: #c4570f; --poor: #b3261e; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e4e8ee; --faint: #9aa5b4; --paper: #14181e; --rule: #2d3540; --band: #1d3150;
          --line: #7db0ff; --dot: #f5a463; --poor: #ff8a80; }
}
body { font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 1360px;
       margin: 0 auto; padding: 16px 24px; }
h1 { font-size: 22px; overflow-wrap: anywhere; }
h2 { font-size: 16px; margin: 22px 0 4px; }
p, li { margin: 4px 0; overflow-wrap: anywhere; }
small, p, dt { color: var(--faint); }
small { display: block; }
dl { display: flex; flex-wrap: wrap; gap: 12px 56px; }
dd { margin: 0; }
dd b { font-size: 24px; }
.warning, .poor { color: var(--poor); font-weight: 600; }
.depth line { stroke: var(--rule); }
.depth text { fill: var(--faint); font-size: 12px; text-anchor: end; dominant-baseline: middle; }
.depth polyline { fill: none; stroke: var(--line); stroke-width: 2; }
.depth circle { fill: var(--dot); }
.histogram { width: 180px; display: block; }
.histogram rect { fill: var(--band); }
.histogram path { fill: var(--line); }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th { position: sticky; top: 0; background: var(--paper); }
th, td { padding: 5px 8px; border-bottom: 1px solid var(--rule); text-align: right; }
td { white-space: nowrap; }
th:nth-child(2), td:nth-child(2) { text-align: left; white-space: normal; overflow-wrap: anywhere; min-width: 14em; }
th:last-child, td:last-child { text-align: center; width: 180px; }
th button { all: unset; cursor: pointer; white-space: nowrap; }
th button:focus-visible { outline: auto; }
th[aria-sort=ascending] button::after { content: " \25B2"; }
th[aria-sort=descending] button::after { content: " \25BC"; }
tr:target { background: var(--band); scroll-margin-top: 60px; }
)css";

/// A click on a heading sorts the rows by that column's `data-key`, and another reverses them.
inline constexpr std::string_view report_script = R"js(
for (const button of document.querySelectorAll("th button")) button.onclick = () => {
  const heading = button.parentElement, body = document.querySelector("tbody");
  const sign = heading.ariaSort == "ascending" ? -1 : 1;
  for (const other of heading.parentElement.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const key = row => Number(row.cells[heading.cellIndex].dataset.key);
  body.append(...[...body.rows].sort((a, b) => sign * (key(a) - key(b))));
};
)js";

REQUANT_LAZY markup tagged(std::string_view tag, const markup& children) { return markup::element(tag, {}, children); }

REQUANT_LAZY markup summary_figures(const model_report& report) {
  const auto figure = [](const char* label, const std::string& headline, const std::string& remark) {
    return tagged("div", tagged("dt", label) + tagged("dd", tagged("b", headline) + tagged("small", remark)));
  };
  const auto milliseconds = [](double time) { return decimal(time, 3, std::chars_format::general) + " ms"; };
  markup figures = figure("Output SQNR", decimal(report.sqnr_db, 1) + " dB", "of the worst output");
  figures +=
      figure("Parameters", describe_bytes(report.integer_bytes), describe_bytes(report.float_bytes) + " in float");
  figures += figure("One sample", milliseconds(report.integer_ms), milliseconds(report.float_ms) + " in float");
  figures += figure("Float nodes", text(report.float_nodes.size()), report.float_nodes.empty() ? "integer-only" : "");
  markup remarks;
  for (const std::string& warning : report.warnings) {
    remarks += markup::element("li", {{"class", "warning"}}, warning);
  }
  for (const output_accuracy& output : report.outputs) {
    const std::string others =
        output.other_lengths_db ? text(", and ", decimal(*output.other_lengths_db, 1), " dB at other lengths") : "";
    remarks += tagged("li", text("output '", output.name, "': ", decimal(output.sqnr_db, 1), " dB", others));
  }
  for (const std::string& note : report.notes) {
    remarks += tagged("li", note);
  }
  return tagged("dl", figures) + tagged("ul", remarks);
}

REQUANT_LAZY markup number_cell(double key, const std::string& shown, bool is_poor = false) {
  const std::string exact = decimal(key, 9, std::chars_format::general);
  return markup::element("td", {{"data-key", exact}, {"class", is_poor ? "poor" : ""}}, shown);
}

REQUANT_LAZY markup layer_row(const layer_report& layer) {
  constexpr double poor_db = 20;
  constexpr double exact_db = 200;
  const auto decibels = [](double sqnr) { return number_cell(sqnr, decimal(sqnr, 1), sqnr < poor_db); };
  const auto milliseconds = [](double time) { return number_cell(time, time > 0 ? decimal(time, 3) : "-"); };
  const auto bound = [](float number) { return decimal(number, 3, std::chars_format::general); };

  markup cells = number_cell(static_cast<double>(layer.position), text(layer.position));
  cells += tagged("td", tagged("b", layer.name) + (" " + layer.op) + tagged("small", layer.advice));
  cells += layer.own_sqnr_db ? decibels(*layer.own_sqnr_db) : number_cell(exact_db, "-");
  cells += decibels(layer.accumulated_sqnr_db);
  cells += number_cell(layer.cosine, decimal(layer.cosine, 4));
  cells += number_cell(layer.clipped_share, decimal(100 * layer.clipped_share, 2) + " %");
  cells += number_cell(100 * layer.weight_bits + layer.activation_bits,
                       text(layer.weight_bits > 0 ? text("w", layer.weight_bits) : "", "a", layer.activation_bits));
  cells += number_cell(static_cast<double>(layer.bytes), layer.bytes > 0 ? describe_bytes(layer.bytes) : "-");
  cells += milliseconds(layer.float_ms) + milliseconds(layer.integer_ms);
  cells += tagged("td",
                  histogram_picture(layer) + tagged("small", bound(layer.range.min) + " to " + bound(layer.range.max)));
  return markup::element("tr", {{"id", text("layer-", layer.position)}}, cells) + "\n";
}

REQUANT_LAZY markup layer_table(const model_report& report) {
  const auto sortable = [](const char* label) { return tagged("th", tagged("button", label)); };
  markup headings = sortable("#") + tagged("th", "Layer");
  headings += markup::element("th", {{"aria-sort", "ascending"}}, tagged("button", "Own dB"));
  for (const char* label : {"Accumulated dB", "Cosine", "Clipped", "Bits", "Size", "Float ms", "Integer ms"}) {
    headings += sortable(label);
  }
  headings += tagged("th", "Values and range");
  markup rows;
  for (const layer_report& layer : report.layers) {
    rows += layer_row(layer);
  }
  return tagged("table", tagged("thead", tagged("tr", headings)) + tagged("tbody", rows));
}

REQUANT_LAZY std::string report_html(const model_report& report) {
  markup head = markup::verbatim(R"(<meta charset="utf-8"><meta name="viewport" content="width=device-width">)");
  head += tagged("title", report.title) + tagged("style", markup::verbatim(report_style));

  markup body = tagged("h1", report.title) + summary_figures(report);
  body += tagged("h2", "From input to output");
  body += tagged(
      "p",
      "The line is the accumulated SQNR of the real integer run. A dot is a layer's own, were all before it exact.");
  body += depth_chart(report.layers).draw();
  body += tagged("h2", "Layers, the worst first");
  body +=
      tagged("p", text("Measured on ", report.samples, " samples. Histograms have a logarithmic height, and their ",
                       "shaded band is the range of the codes. A fused layer's time counts with the one before it."));
  body += layer_table(report) + tagged("script", markup::verbatim(report_script));
  return "<!doctype html>\n" +
         markup::element("html", {{"lang", "en"}}, tagged("head", head) + tagged("body", body)).source() + "\n";
}

}  // namespace requant::detail
