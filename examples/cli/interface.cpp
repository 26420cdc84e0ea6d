#include "interface.hpp"

#include <iomanip>
#include <iostream>
#include <limits>
#include <sstream>
#include <string_view>
#include <vector>

#include <requant/formats/tosa/write.hpp>

#include "words.hpp"

namespace cli {
namespace {

void print_ends(std::string_view label, const std::vector<requant::value>& ends) {
  for (const requant::value& end : ends) {
    std::ostringstream line;
    line << std::setprecision(std::numeric_limits<float>::max_digits10) << label << end.name << ": " << text(end.type)
         << ' ' << describe_shape(end.extents.value_or(requant::shape{}));
    if (end.quantized) {
      const requant::affine& map = end.quantized->per_tensor();
      line << ", scale " << map.scale << ", zero point " << map.zero_point;
    }
    std::cout << line.str() << '\n';
  }
}

}  // namespace

void print_interface(const requant::graph& model, const std::filesystem::path& path) {
  if (extension_of(path) != ".tosa") return;
  const requant::tosa_interface ends = requant::tosa_interface_of(model);
  print_ends("takes        ", ends.inputs);
  print_ends("gives        ", ends.outputs);
}

}  // namespace cli
