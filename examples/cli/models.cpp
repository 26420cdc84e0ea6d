#include "models.hpp"

#include <iomanip>
#include <sstream>

#include <requant/pipeline/model_files.hpp>

namespace cli {

requant::graph load(const model_arguments& given, const load_options&) { return requant::load_model(given.path); }

std::string describe_bytes(std::size_t bytes) {
  const bool is_large = bytes >= 1'000'000;
  std::ostringstream words;
  words << std::fixed << std::setprecision(is_large ? 2 : 1) << static_cast<double>(bytes) / (is_large ? 1e6 : 1e3)
        << (is_large ? " MB" : " kB");
  return words.str();
}

}  // namespace cli
