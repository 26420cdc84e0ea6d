// The table of refinements.
#pragma once

#include <algorithm>
#include <cctype>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/pipeline/refine/best.hpp>
#include <requant/pipeline/refine/method.hpp>

namespace requant::detail {

inline const std::vector<refinement_method>& refinement_methods() {
  using enum refinement_stage;
  using numbers = std::span<const double>;
  static const std::vector<refinement_method> methods{
      {"best", chooses_widths, {}, [](refinement_job& job, numbers) { best_search(job).run(); }},
      {"gptq", tunes, {{"damping", 0.01, 0, 100}}, [](refinement_job& job, numbers n) { gptq(job, {n[0]}); }},
      {"bias-correction", tunes, {}, [](refinement_job& job, numbers) { correct_biases(job); }},
      {"headroom", tunes, {}, [](refinement_job& job, numbers) { estimate_headroom(job); }},
      {"equalise",
       rewrites_model,
       {{"strength", 0.5, 0, 1}},
       [](refinement_job& job, numbers n) { equalise(job, n[0]); }},
  };
  return methods;
}

inline std::string refinement_names() {
  std::string list;
  for (const refinement_method& method : refinement_methods()) {
    list += text(list.empty() ? "" : ", ", method.name);
  }
  return list;
}

inline const refinement_method& method_called(std::string_view name) {
  const auto plain = [](std::string_view spelling) {
    std::string letters;
    for (const char letter : spelling) {
      if (letter != '-' && letter != '_')
        letters += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
    return letters == "equalize" ? "equalise" : letters;
  };
  const auto& methods = refinement_methods();
  const auto found = std::ranges::find(methods, plain(name), [&](const auto& method) { return plain(method.name); });
  require(found != methods.end(), "'", name, "' is not one of ", refinement_names());
  return *found;
}

}  // namespace requant::detail
