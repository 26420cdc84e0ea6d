#include "refinements.hpp"

#include <string>
#include <utility>

#include <requant/compass/refinements.hpp>

namespace cli {

std::vector<requant::refinement> refinements_of(const arguments& given) {
  std::vector<requant::refinement> all;
  for (const std::string& chain : given.refine.chains) {
    const auto steps = as_usage("--refine", [&] { return requant::parse_compass_refinements(chain); });
    all.insert(all.end(), steps.begin(), steps.end());
  }
  return all;
}

requant::refinement make_refinement(std::string_view name, std::vector<double> numbers, requant::layer_filter layers) {
  return requant::refinement_called(name, std::move(numbers), std::move(layers));
}

std::string refinement_names() {
  std::string list;
  for (const std::string& name : requant::refinement_names()) {
    list += (list.empty() ? "" : ", ") + name;
  }
  return list;
}

}  // namespace cli
