// Owning the objects of the C interface in a test.
#pragma once

#include <doctest/doctest.h>
#include <requant/requant.h>

#include <memory>
#include <string>
#include <vector>

#include <requant/runtime/rq.hpp>

namespace requant::test::c_interface_tests {

template <class Object>
using owned = std::unique_ptr<Object, void (*)(Object*)>;

inline void succeeds(requant_error* given) {
  const owned<requant_error> error(given, requant_error_free);
  REQUIRE(std::string(requant_error_message(given)) == "");
  REQUIRE(given == nullptr);
}

inline void fails(int code, const char* words, requant_error* given) {
  const owned<requant_error> error(given, requant_error_free);
  CHECK(requant_error_code(given) == code);
  CHECK(doctest::String(requant_error_message(given)) == doctest::Contains(words));
}

/// Calls `create` with `arguments`, and then with the place for what it makes.
template <class Object, class Create, class... Arguments>
owned<Object> made(void (*free)(Object*), Create create, Arguments... arguments) {
  Object* object = nullptr;
  succeeds(create(arguments..., &object));
  return {object, free};
}

inline owned<requant_model> model_of(const graph& source, const char* const* options = nullptr) {
  const std::vector<std::byte> file = to_rq(source);
  return made(requant_model_free, requant_model_from_bytes, file.data(), file.size(), options);
}

inline owned<requant_plan> plan_of(const requant_model* model, const requant_threads* threads = nullptr) {
  return made(requant_plan_free, requant_plan_create, model, nullptr, std::size_t{0}, threads, nullptr);
}

inline owned<requant_context> context_of(const requant_plan* plan, const requant_threads* threads = nullptr) {
  return made(requant_context_free, requant_context_create, plan, threads, nullptr, std::size_t{0});
}

using floats = std::vector<float>;

inline floats run(requant_context* context, const floats& numbers, std::size_t output_count) {
  floats results(output_count);
  const requant_const_buffer input{numbers.data(), numbers.size() * sizeof(float)};
  const requant_buffer output{results.data(), results.size() * sizeof(float)};
  succeeds(requant_context_run(context, &input, 1, &output, 1));
  return results;
}

/// y = max(x, 0), on [?, 2].
inline graph rectifier() {
  graph model;
  model.outputs = {model.add_node("y", "Relu", {model.add_input("x", dtype::float32, {{dynamic_extent, 2}})})};
  return model;
}

}  // namespace requant::test::c_interface_tests
