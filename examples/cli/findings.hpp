// What quantizing came to, in words.
#pragma once

#include <string>

#include <requant/evaluate/quantize_result.hpp>

namespace cli {

/// A line for each note.
std::string describe_notes(const requant::quantize_result& result);

/// The count of float nodes, each output's SQNR and the worst layers.
std::string describe_accuracy(const requant::quantize_result& result);

}  // namespace cli
