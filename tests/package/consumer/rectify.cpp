// Runs a graph of one operator on two threads, with requant.hpp and nothing that only requant_full.hpp needs.
#include <algorithm>
#include <array>
#include <iostream>

#include <requant/requant.hpp>

int main() {
  requant::registry operators;
  requant::register_operator<requant::ops::relu>(operators);

  requant::graph model;
  const requant::value_id x = model.add_input("x", requant::dtype::float32, requant::shape{3});
  model.outputs = {model.add_node("y", "Relu", {x})};

  requant::tensor input(requant::dtype::float32, requant::shape{3});
  std::ranges::copy(std::array{1.5F, -2.0F, 3.0F}, input.values<float>().begin());

  requant::thread_pool threads(2);
  requant::session rectifier(model, {.threads = &threads}, operators);
  const requant::tensor output = rectifier.run({input}).front();
  for (const float y : output.values<float>()) {
    std::cout << y << ';';
  }
  std::cout << '\n';
}
