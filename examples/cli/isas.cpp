// requant isas
#include <iostream>
#include <string>
#include <vector>

#include <requant/runtime/isas.hpp>

#include "commands.hpp"

std::vector<std::string> cli::isa_names() {
  std::vector<std::string> names;
  for (const requant::isa set : requant::available_isas()) {
    names.emplace_back(to_string(set));
  }
  return names;
}

void cli::isas(const arguments&) {
  for (const std::string& name : isa_names()) {
    std::cout << name << '\n';
  }
}
