// The grammar of a chain of refinements.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include <requant/core/error.hpp>
#include <requant/core/spelling.hpp>

namespace requant::detail {

/// NAME[NUMBERS]{LAYERS}
struct written_step {
  std::string_view name;
  std::vector<double> numbers{};
  std::optional<std::string_view> layers{};
};

class chain_reader {
 public:
  explicit chain_reader(std::string_view chain) : whole_(chain), rest_(chain) {}

  REQUANT_LAZY std::vector<written_step> steps() {
    std::vector<written_step> all{step()};
    while (take(',') || take('&')) {
      all.push_back(step());
    }
    expect(rest_.empty(), "a comma");
    return all;
  }

 private:
  static constexpr std::string_view blanks = " \t\r\n";

  REQUANT_LAZY written_step step() {
    skip_blanks();
    written_step read{rest_.substr(0, rest_.find_first_of(",&[]{} \t\r\n"))};
    expect(!read.name.empty(), "a name");
    rest_.remove_prefix(read.name.size());
    if (take('[') && !take(']')) read.numbers = numbers();
    if (take('{')) read.layers = layers();
    return read;
  }

  REQUANT_LAZY std::vector<double> numbers() {
    std::vector<double> all{number()};
    while (take(',')) {
      all.push_back(number());
    }
    expect(take(']'), "']'");
    return all;
  }

  REQUANT_LAZY double number() {
    take('+');
    const std::optional<double> read = spelling::take_number<double>(rest_);
    expect(read.has_value(), "a number");
    return *read;
  }

  REQUANT_LAZY std::string_view layers() {
    const std::string_view read = rest_.substr(0, rest_.find('}'));
    rest_.remove_prefix(read.size());
    expect(take('}'), "'}'");
    return read;
  }

  void skip_blanks() { rest_.remove_prefix(std::min(rest_.find_first_not_of(blanks), rest_.size())); }

  REQUANT_LAZY bool take(char sign) {
    skip_blanks();
    const bool is_next = rest_.starts_with(sign);
    if (is_next) rest_.remove_prefix(1);
    return is_next;
  }

  REQUANT_LAZY void expect(bool is_there, std::string_view wanted) const {
    if (is_there) return;
    fail("expected ", wanted, rest_.empty() ? text(" at the end of '") : text(" before '", rest_, "' in '"), whole_,
         "'");
  }

  std::string_view whole_;
  std::string_view rest_;
};

REQUANT_LAZY std::vector<written_step> read_chain(std::string_view chain) { return chain_reader(chain).steps(); }

}  // namespace requant::detail
