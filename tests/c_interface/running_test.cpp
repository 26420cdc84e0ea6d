#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "c_interface/support.hpp"

namespace requant::test::c_interface_tests {
namespace {

shape extents_of(const requant_shape& given) { return {given.extents, given.extents + given.rank}; }

TEST_CASE("the C interface tells its versions") {
  CHECK(requant_interface_version() == REQUANT_INTERFACE_VERSION);
  CHECK(std::string(requant_version()) == REQUANT_VERSION);
}

TEST_CASE("a model and its plan describe their ends, and a context outlives both") {
  owned<requant_model> model = model_of(rectifier());
  REQUIRE(requant_model_input_count(model.get()) == 1);
  const requant_tensor_info& declared = *requant_model_input(model.get(), 0);
  CHECK(std::string(declared.name) == "x");
  CHECK(declared.type == REQUANT_FLOAT32);
  CHECK(extents_of(declared.shape) == shape{-1, 2});
  CHECK(declared.bytes == 0);
  CHECK(requant_model_output(model.get(), 1) == nullptr);

  const std::int64_t extents[] = {3, 2};
  const requant_shape three_rows{extents, 2};
  auto plan = made(requant_plan_free, requant_plan_create, model.get(), &three_rows, std::size_t{1}, nullptr, nullptr);
  model.reset();
  const requant_tensor_info& settled = *requant_plan_output(plan.get(), 0);
  CHECK(std::string(settled.name) == "y");
  CHECK(extents_of(settled.shape) == shape{3, 2});
  CHECK(settled.bytes == 24);

  const owned<requant_context> context = context_of(plan.get());
  plan.reset();
  CHECK(run(context.get(), {1, -2, 3, -4, 5, -6}, 6) == floats{1, 0, 3, 0, 5, 0});
}

TEST_CASE("a context runs in place, in the caller's arena") {
  const owned<requant_plan> plan = plan_of(model_of(rectifier()).get());
  alignas(REQUANT_ARENA_ALIGNMENT) std::array<std::byte, 4096> arena{};
  const std::size_t bytes = requant_plan_arena_bytes(plan.get());
  REQUIRE(bytes < arena.size());
  requant_context* refused = nullptr;
  fails(REQUANT_BAD_INPUT, "aligned to 64", requant_context_create(plan.get(), nullptr, &arena[1], bytes, &refused));

  const auto context = made(requant_context_free, requant_context_create, plan.get(), nullptr, arena.data(), bytes);
  requant_buffer input{};
  succeeds(requant_context_input(context.get(), 0, &input));
  REQUIRE(input.bytes == 8);
  CHECK((input.data >= arena.data() && input.data < &arena[bytes]));
  std::memcpy(input.data, floats{-1, 7}.data(), input.bytes);
  succeeds(requant_context_run_in_place(context.get()));
  requant_const_buffer output{};
  succeeds(requant_context_output(context.get(), 0, nullptr, &output));
  CHECK(std::memcmp(output.data, floats{0, 7}.data(), 8) == 0);
}

TEST_CASE("an output whose shape depends on data is told after the run") {
  graph source;
  source.outputs = {source.add_node("places", "NonZero", {source.add_input("x", dtype::float32, {{3}})})};
  const owned<requant_plan> plan = plan_of(model_of(source).get());
  CHECK(requant_plan_output(plan.get(), 0) == nullptr);

  const owned<requant_context> context = context_of(plan.get());
  requant_buffer input{};
  succeeds(requant_context_input(context.get(), 0, &input));
  std::memcpy(input.data, floats{5, 0, 5}.data(), input.bytes);
  succeeds(requant_context_run_in_place(context.get()));
  requant_shape extents{};
  requant_const_buffer output{};
  succeeds(requant_context_output(context.get(), 0, &extents, &output));
  CHECK(extents_of(extents) == shape{1, 2});
  CHECK(static_cast<const std::int64_t*>(output.data)[1] == 2);
}

TEST_CASE("a stream moves from one context to another") {
  graph clips;  // y = 10 * x[now - 1] + x[now]
  const value_id x = clips.add_input("x", dtype::float32, {{1, 8, 1}});
  const value_id weights = clips.add_constant("w", {{1, 2, 1}, floats{10, 1}});
  clips.outputs = {clips.add_node("y", "Conv", {x, weights}, {{"pads", shape{1, 0}}})};
  const auto frames = made(requant_model_free, requant_model_streaming_form, model_of(clips).get(), 1);
  const owned<requant_plan> plan = plan_of(frames.get());
  const owned<requant_context> first = context_of(plan.get());
  const owned<requant_context> second = context_of(plan.get());

  CHECK(run(first.get(), {1}, 1) == floats{1});
  CHECK(run(first.get(), {2}, 1) == floats{12});
  const requant_const_buffer state = requant_context_state(first.get());
  fails(REQUANT_BAD_INPUT, "state has", requant_context_restore(second.get(), state.data, state.bytes - 1));
  succeeds(requant_context_restore(second.get(), state.data, state.bytes));
  requant_context_reset(first.get());
  CHECK(run(second.get(), {3}, 1) == floats{23});
  CHECK(run(first.get(), {3}, 1) == floats{3});
}

TEST_CASE("work is shared among the library's threads, or the program's own") {
  constexpr std::size_t count = 1 << 20;
  graph source;
  const value_id x = source.add_input("x", dtype::float32, {{1024, 1024}});
  source.outputs = {source.add_node("y", "Add", {x, x})};
  const owned<requant_model> model = model_of(source);

  std::size_t jobs = 0;
  const requant_parallel_for backwards = [](void* user, std::size_t tasks, requant_task work, void* job) {
    ++*static_cast<std::size_t*>(user);
    while (tasks-- > 0) {
      work(job, tasks, tasks % 2);
    }
  };
  std::array all{made(requant_threads_free, requant_threads_create, std::size_t{2}),
                 made(requant_threads_free, requant_threads_borrow, std::size_t{2}, backwards, &jobs)};
  for (owned<requant_threads>& threads : all) {
    const owned<requant_context> context = context_of(plan_of(model.get(), threads.get()).get(), threads.get());
    threads.reset();
    CHECK(std::ranges::count(run(context.get(), floats(count, 1.5F), count), 3.0F) == count);
  }
  CHECK(jobs > 0);
}

TEST_CASE("mistakes come back as errors, and leave null behind") {
  const owned<requant_model> valid = model_of(rectifier());
  requant_model* model = valid.get();
  fails(REQUANT_BAD_INPUT, "absent.onnx: cannot open", requant_model_load("absent.onnx", nullptr, &model));
  CHECK(model == nullptr);
  fails(REQUANT_BAD_INPUT, "the model: ", requant_model_from_bytes("no model", 8, nullptr, &model));
  fails(REQUANT_BAD_USAGE, "'path' is null", requant_model_load(nullptr, nullptr, &model));
  fails(REQUANT_BAD_USAGE, "'model' is null", requant_model_load("absent.onnx", nullptr, nullptr));
  fails(REQUANT_BAD_USAGE, "--help",
        requant_model_load("absent.onnx", std::to_array<const char*>({"--help", nullptr}).data(), &model));

  requant_threads* threads = nullptr;
  fails(REQUANT_BAD_USAGE, "1 to 1024 threads", requant_threads_create(0, &threads));
  requant_plan* plan = nullptr;
  const std::int64_t extents[] = {1, 3};
  const requant_shape unfit{extents, 2};
  fails(REQUANT_BAD_INPUT, "input 'x'", requant_plan_create(valid.get(), &unfit, 1, nullptr, nullptr, &plan));

  const owned<requant_context> context = context_of(plan_of(valid.get()).get());
  float numbers[2] = {};
  const requant_const_buffer too_short{numbers, 4};
  const requant_buffer output{numbers, 8};
  fails(REQUANT_BAD_INPUT, "input 0 has 8 bytes, not 4", requant_context_run(context.get(), &too_short, 1, &output, 1));
  fails(REQUANT_BAD_USAGE, "'inputs' is null", requant_context_run(context.get(), nullptr, 1, &output, 1));
  CHECK(run(context.get(), {-1, 1}, 2) == floats{0, 1});
}

}  // namespace
}  // namespace requant::test::c_interface_tests
