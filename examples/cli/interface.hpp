// Telling what a file takes and gives, where the file itself does not.
#pragma once

#include <requant/formats/tosa/write.hpp>

namespace cli {

/// A line for each input and output, with its scale to every digit of a float.
void print_interface(const requant::tosa_interface& ends);

}  // namespace cli
