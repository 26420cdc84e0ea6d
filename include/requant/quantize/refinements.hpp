// The refinements by name. Needs Eigen.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <requant/quantize/layer_settings.hpp>
#include <requant/quantize/quantize_options.hpp>

namespace requant {

/// What `refinement_called` takes.
REQUANT_API std::vector<std::string> refinement_names();

/// A method of docs/refinements.md, for the layers that `layers` picks. Its name may be in any case, with or without
/// "-" and "_". Parameters that `numbers` leaves out keep their defaults.
REQUANT_API refinement refinement_called(std::string_view name, std::vector<double> numbers = {},
                                         layer_filter layers = {});

/// Reads a chain such as "equalise,gptq[0.01]{conv*}": steps with "," or "&" between, each a name that may be followed
/// by numbers in square brackets and by layers in braces.
REQUANT_API std::vector<refinement> parse_refinements(std::string_view chain);

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/refinements.ipp>
#endif
