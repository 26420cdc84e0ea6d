// A Compass model of one layer, and the checks that every layer must pass.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <requant/compass/ir.hpp>
#include <requant/compass/ir/exporter.hpp>
#include <requant/compass/ir/importer.hpp>
#include <requant/compass/ir/network_writer.hpp>
#include <requant/compass/ir/parse.hpp>
#include <requant/compass/ir/preparation.hpp>
#include <requant/compass/layers.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/session.hpp>

#include "support/literals.hpp"
#include "support/temporary_folder.hpp"

namespace layer_cases {

using namespace requant;
namespace compass = detail::compass;

inline tensor floats(shape extents, const std::vector<double>& elements) {
  return detail::converted(tensor(std::move(extents), elements), dtype::float32);
}

inline tensor ints(shape extents, const std::vector<std::int32_t>& elements) { return {std::move(extents), elements}; }

/// One layer, with the tops that it should give.
struct layer_case {
  std::string type{};
  std::string settings{};  ///< key=value, with spaces between
  std::vector<tensor> bottoms;
  std::vector<tensor> tops;
  std::map<std::string, tensor> constants{};
  std::vector<tensor> fixed_bottoms{};  ///< after the others, from Constant layers

  compass::document document() const {
    compass::document file{.main = {.name = "case"}};
    compass::layer subject;
    subject.name = "subject";
    subject.type = type;
    const auto port_like = [](std::string name, const tensor& contents) {
      return compass::port_of({.name = std::move(name), .type = contents.type(), .extents = contents.extents()});
    };
    const auto add_source = [&](const char* kind, const tensor& contents) -> compass::layer& {
      const compass::port& top =
          subject.bottoms.emplace_back(port_like(detail::text("x", subject.bottoms.size()), contents));
      compass::layer& source = file.main.layers.emplace_back();
      source.name = top.name;
      source.type = kind;
      source.tops = {top};
      return source;
    };
    for (const tensor& contents : bottoms) {
      file.main.inputs.push_back(add_source("Input", contents).name);
    }
    for (const tensor& contents : fixed_bottoms) {
      add_source("Constant", contents).set_constant("weights", contents);
    }
    for (const tensor& contents : tops) {
      file.main.outputs.push_back(
          subject.tops.emplace_back(port_like(detail::text("y", subject.tops.size()), contents)).name);
    }
    std::string lines = settings;
    std::ranges::replace(lines, ' ', '\n');
    if (!lines.empty()) subject.entries = compass::split_sections(lines).front().entries;
    for (const auto& [key, contents] : constants) {
      subject.set_constant(key, contents);
    }
    file.main.layers.push_back(subject);
    return file;
  }

  graph model() const { return compass::import_document(document(), builtin_operators()); }
  std::vector<tensor> run() const { return session(model()).run(bottoms); }

  /// Reals may be off by `share` of the largest.
  void check_results(const graph& candidate, double share) const {
    const std::vector<tensor> results = session(candidate).run(bottoms);
    REQUIRE(results.size() == tops.size());
    for (std::size_t top = 0; top < tops.size(); ++top) {
      CAPTURE(top);
      const std::vector<double> wanted = detail::to_vector<double>(tops[top]);
      const double peak = std::max(-std::ranges::min(wanted), std::ranges::max(wanted));
      CHECK(results[top].type() == tops[top].type());
      test::check_close(results[top], tops[top], is_floating(tops[top].type()) ? share * peak : 0);
    }
  }

  /// Compass's own integer layers are close to the real numbers, and the file computes what was measured.
  void check_as_integer_ir(const graph& read, data_source& samples, const std::filesystem::path& path) const {
    INFO("as integer IR");
    const quantize_options options{
        .scheme = "w8a16", .arithmetic = arithmetic_kind::compass, .allows_constant_data = true};
    const graph measured = from_rq(to_rq(quantize(read, samples, with_compass_layers(options)).model));
    check_results(measured, 2e-2);
    write_compass(measured, path);
    const std::vector<tensor> wanted = session(measured).run(bottoms);
    const std::vector<tensor> results = session(read_compass(path)).run(bottoms);
    for (std::size_t top = 0; top < tops.size(); ++top) {
      const std::vector<double> reals = detail::to_vector<double>(wanted[top]);
      const double peak = std::max(-std::ranges::min(reals), std::ranges::max(reals));
      test::check_close(results[top], wanted[top], 1e-6 * peak);  // a file holds the reciprocal of a scale
    }
  }

  void check() const {
    INFO(type, " ", settings);
    const graph read = model();
    check_results(read, 1e-5);

    const test::temporary_folder folder;
    write_compass(read, folder / "again.txt");
    check_results(read_compass(folder / "again.txt"), 1e-5);

    sample_list samples({bottoms});
    const graph integers =
        from_rq(to_rq(quantize(read, samples, {.scheme = "w8a16", .allows_constant_data = true}).model));
    CHECK(detail::text(float_nodes(integers)) == "[]");
    check_results(integers, 5e-3);
    check_as_integer_ir(read, samples, folder / "integers.txt");
  }
};

}  // namespace layer_cases
