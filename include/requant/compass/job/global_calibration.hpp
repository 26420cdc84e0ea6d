// Compass's global calibrations as the library's refinements.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <requant/compass/job/job_options.hpp>
#include <requant/compass/job/refinement_aliases.hpp>
#include <requant/compass/job/source_model.hpp>

namespace requant::detail::cfg {

/// "adaround[1,4][(0,9)]": a name, then perhaps numbers, then perhaps a scope.
struct calibration_step {
  std::string name;
  std::vector<double> numbers;
  std::string scope_words;

  REQUANT_LAZY explicit calibration_step(std::string_view words) : name(words.substr(0, words.find_first_of("[{"))) {
    words.remove_prefix(name.size());
    if (words.find_first_of("]+-.0123456789") == 1 && words.starts_with('[')) {
      const std::string_view list = words.substr(0, std::min(words.find(']'), words.size() - 1) + 1);
      for (const std::string& item : spelling::items(list)) {
        numbers.push_back(spelling::number<double>(item));
      }
      words.remove_prefix(list.size());
    }
    scope_words = words;
  }
};

/// A number that a refinement takes only to keep Compass's order.
struct unused_number {
  std::string_view method;
  std::size_t position;
  std::string_view name;
  double fallback;
};

inline constexpr auto unused_numbers = std::to_array<unused_number>({{"gptq_zy", 0, "batches", 1},
                                                                     {"gptq_zy", 3, "block", 128},
                                                                     {"easy_quant", 0, "batches", 1},
                                                                     {"easy_quant", 5, "ngroups", 4},
                                                                     {"mvn_correction", 6, "bias bits", 48},
                                                                     {"mvn_correction", 7, "table bits", 10}});

/// The library's refinements take Compass's numbers in Compass's order, but count samples where it counts batches.
REQUANT_LAZY std::vector<double> numbers_of(const calibration_step& written, configuration& config) {
  std::vector<double> numbers = written.numbers;
  if (!numbers.empty() && (written.name == "adaround" || written.name == "adaquant_zy")) {
    numbers.front() *= static_cast<double>(config.count("calibration_batch_size"));
  }
  for (const unused_number& unused : unused_numbers) {
    const bool is_given = unused.method == written.name && unused.position < numbers.size();
    if (is_given && numbers[unused.position] != unused.fallback) {
      config.warn(text("global_calibration: ", written.name, "'s ", unused.name, " = ", numbers[unused.position],
                       " is not followed"));
    }
  }
  return numbers;
}

/// The field is in lower case, so its regular expressions ignore letter case.
REQUANT_LAZY layer_filter filter_of(const calibration_step& written, configuration& config,
                                    const source_model& source) {
  if (written.scope_words.empty()) return {};
  const scope picker(written.scope_words, /*names_ignore_case=*/true);
  config.warn_if_unused("global_calibration", picker, source.layers());
  return source.filter_where([&](const layer& each) { return picker.contains(each); });
}

REQUANT_LAZY std::vector<refinement> refinements_of(configuration& config, const source_model& source,
                                                    const compass_options& options) {
  if (config["global_calibration"] == "none") return {};
  require(options.make_refinement != nullptr, "needs compass_options::make_refinement");
  std::vector<refinement> steps;
  for (const std::string& words : spelling::split(config["global_calibration"], '&')) {
    const calibration_step written(words);
    const layer_filter layers = filter_of(written, config, source);
    const refinement_call own = in_own_terms({written.name, numbers_of(written, config)});
    steps.push_back(options.make_refinement(own.name, own.numbers, layers));
  }
  return steps;
}

}  // namespace requant::detail::cfg
