// Each arithmetic against what its owner computed. `cases.py` describes the lines under recorded/, and draws its inputs
// as this file does.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <map>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include <requant/core/crc32.hpp>
#include <requant/kernels/requantize.hpp>
#include <requant/runtime/isas.hpp>

#include "support/nodes.hpp"
#include "support/random.hpp"

namespace requant::ops_targets_tests {
namespace {

using integers = std::vector<std::int64_t>;

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    parts.push_back(part);
  }
  return parts;
}

class recorded_case {
 public:
  explicit recorded_case(const std::string& line) {
    for (const std::string& field : split(line, ' ')) {
      fields_[field.substr(0, field.find('='))] = field.substr(field.find('=') + 1);
    }
  }

  const std::string& op() const { return fields_.at("op"); }

  bool matches(const std::vector<std::int32_t>& result) const {
    return detail::crc32_of(std::as_bytes(std::span(result))) == number("crc32");
  }

  /// The mantissa and the shift of each ratio.
  std::vector<std::int32_t> multipliers() const {
    const int bits = static_cast<int>(number("mantissa_bits"));
    const auto rules = detail::rules_of(arithmetic(), static_cast<int>(number("input_bits")));
    test::random_source exponents = stream(4);
    const std::int64_t octaves = number("octaves");
    std::vector<std::int32_t> pairs;
    for (const std::int64_t mantissa : mantissas(number("shape"), bits)) {
      const int exponent = static_cast<int>(exponents.integer(-octaves, 8)) - bits;
      const multiplier derived = rules.from_ratio(std::ldexp(static_cast<double>(mantissa), exponent));
      pairs.push_back(derived.mantissa);
      pairs.push_back(derived.shift);
    }
    return pairs;
  }

  /// Sums of 32 bits take the vector form.
  std::vector<std::int32_t> rescaled() const {
    const shape extents = numbers("shape");
    const int bits = static_cast<int>(number("mantissa_bits"));
    const std::int64_t sum_bits = number("sum_bits");
    test::random_source shifts = stream(4);
    std::vector<multiplier> scales;
    for (const std::int64_t mantissa : mantissas(extents[1], bits)) {
      scales.push_back({static_cast<std::int32_t>(mantissa), static_cast<std::int32_t>(shifts.integer(bits - 8, 62))});
    }
    test::random_source values = stream(0);
    test::random_source ends = stream(1);
    integers sums(detail::element_count(extents));
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const std::int64_t limit =
          1LL << std::min<std::int64_t>(scales[i % scales.size()].shift - bits + 16, sum_bits - 1);
      sums[i] = values.integer(-limit, limit - 1);
      if (ends.integer(0, 7) == 0) sums[i] = sums[i] < 0 ? -limit : limit - 1;
    }
    std::vector<std::int16_t> codes(sums.size());
    detail::visit_arithmetic(arithmetic(), [&]<class A>(A) {
      if (sum_bits > 32) return kernels::requantize<qint<16>, A>(sums, scales, 0, codes);
      kernels::requantize<qint<16>, A>(std::vector<std::int32_t>(sums.begin(), sums.end()), scales, 0, codes);
    });
    return {codes.begin(), codes.end()};
  }

  test::node_case node() const {
    const quantization x = encoding_of("x");
    test::node_case subject{.op = op(), .outputs = {encoding_of("y")}, .arithmetic = arithmetic()};
    subject.inputs.push_back(test::fed(codes("x_codes", numbers("shape"), x.codes, x.storage(), 0), x));
    if (op() == "Conv") {
      add_weights(subject, x);
    } else if (has("w")) {
      const quantization w = encoding_of("w");
      subject.inputs.push_back(test::fed(codes("w_codes", numbers("w_shape"), w.codes, w.storage(), 1), w));
    }
    for (const auto& [name, text] : fields_) {
      if (!name.starts_with('@')) continue;
      const integers listed = numbers(name);
      subject.attributes[name.substr(1)] = listed.size() == 1 ? attribute(listed[0]) : attribute(listed);
    }
    return subject;
  }

 private:
  bool has(const std::string& name) const { return fields_.contains(name); }
  std::int64_t number(const std::string& name) const { return std::stoll(fields_.at(name)); }
  test::random_source stream(int index) const { return test::random_source(16 * number("seed") + index); }

  integers numbers(const std::string& name) const {
    integers listed;
    for (const std::string& part : split(fields_.at(name), ',')) {
      listed.push_back(std::stoll(part));
    }
    return listed;
  }

  arithmetic_kind arithmetic() const {
    const auto& names = detail::arithmetic_names;
    return static_cast<arithmetic_kind>(std::ranges::find(names, fields_.at("arithmetic")) - names.begin());
  }

  quantization encoding_of(const std::string& name) const {
    const std::vector<std::string> parts = split(fields_.at(name), ',');
    code_range codes = code_range::of_width(parts[0].ends_with('8') ? 8 : 16, parts[0].starts_with("int"));
    if (parts.size() > 3) codes = {std::stoll(parts[3]), std::stoll(parts[4])};
    return {{affine{std::stof(parts[1]), std::stoi(parts[2])}}, codes};
  }

  integers mantissas(std::int64_t count, int bits) const {
    test::random_source values = stream(2);
    test::random_source kinds = stream(3);
    integers drawn(static_cast<std::size_t>(count));
    for (std::int64_t& mantissa : drawn) {
      mantissa = values.integer(1LL << (bits - 1), (1LL << bits) - 1);
      if (kinds.integer(0, 3) == 0) mantissa = mantissa >> (bits - 3) << (bits - 3);
    }
    return drawn;
  }

  /// Drawn, unless the line lists them.
  tensor codes(const std::string& name, const shape& extents, code_range range, dtype type, int index) const {
    test::random_source random = stream(index);
    tensor drawn(dtype::int64, extents);
    for (std::int64_t& code : drawn.values<std::int64_t>()) {
      code = random.integer(range.min, range.max);
    }
    return detail::converted(has(name) ? tensor(extents, numbers(name)) : drawn, type);
  }

  void add_weights(test::node_case& subject, const quantization& x) const {
    const shape extents = numbers("w_shape");
    const std::int64_t limit = number("weight_limit");
    const double top_scale = encoding_of("w").per_tensor().scale;
    quantization weights{{}, qint<8>::codes};
    quantization biases{{}, x.codes.bits() > 8 ? qint<48>::codes : qint<32>::codes};
    integers bias_codes;
    test::random_source octaves = stream(4);
    test::random_source offsets = stream(5);
    for (const std::int64_t mantissa : mantissas(extents[0], 24)) {
      const auto octave = static_cast<int>(octaves.integer(0, number("octaves")));
      weights.maps.push_back({static_cast<float>(std::ldexp(static_cast<double>(mantissa), -24 - octave) * top_scale)});
      bias_codes.push_back(offsets.integer(-(number("bias_limit") << octave), number("bias_limit") << octave));
    }
    if (has("w_scales")) {
      std::ranges::transform(split(fields_.at("w_scales"), ','), weights.maps.begin(),
                             [](const std::string& scale) { return affine{std::stof(scale)}; });
      bias_codes = numbers("biases");
    }
    for (const affine& map : weights.maps) {
      biases.maps.push_back({map.scale * x.per_tensor().scale});
    }
    subject.inputs.push_back(test::stored(codes("w_codes", extents, {-limit, limit}, dtype::int8, 1), weights));
    subject.inputs.push_back(
        test::stored(detail::converted(detail::vector_tensor(bias_codes), biases.storage()), biases));
  }

  std::map<std::string, std::string> fields_;
};

void check_case(const recorded_case& recorded) {
  if (recorded.op() == "Multipliers") {
    CHECK(recorded.matches(recorded.multipliers()));
  } else if (recorded.op() == "Rescale") {
    CHECK(recorded.matches(recorded.rescaled()));
  } else {
    test::node_case subject = recorded.node();
    for (const isa set : available_isas()) {
      INFO("isa: ", std::string(to_string(set)));
      subject.options.instruction_set = set;
      CHECK(recorded.matches(detail::to_vector<std::int32_t>(subject.run().front())));
    }
  }
}

void check_file(const std::string& path) {
  std::ifstream file(path);
  int cases = 0;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#')) continue;
    INFO(line.substr(0, 200));
    CHECK_NOTHROW(check_case(recorded_case(line)));
    ++cases;
  }
  CHECK_MESSAGE(cases > 0, path);
}

void check_recorded(const std::string& owner) { check_file("tests/ops/targets/recorded/" + owner + ".txt"); }

TEST_CASE("tflite gives the bits of LiteRT's reference kernels") { check_recorded("litert"); }
TEST_CASE("tflite and ethos-u round as gemmlowp does") { check_recorded("gemmlowp"); }
TEST_CASE("onnx gives the bits of ONNX Runtime") { check_recorded("onnxruntime"); }
TEST_CASE("the tosa arithmetics give the bits of the TOSA reference model") { check_recorded("tosa"); }
TEST_CASE("compass gives the bits of Compass Optimizer") { check_recorded("compass"); }
TEST_CASE("ethos-u derives the multipliers that Vela does") { check_recorded("vela"); }
TEST_CASE("akida gives the bits of quantizeml") { check_recorded("quantizeml"); }

// `check_compass_layers.py` writes a file of cases, and runs this one on it.
TEST_CASE("the cases in the file named by REQUANT_CASES" * doctest::skip()) {
  const char* path = std::getenv("REQUANT_CASES");
  REQUIRE(path != nullptr);
  check_file(path);
}

}  // namespace
}  // namespace requant::ops_targets_tests
