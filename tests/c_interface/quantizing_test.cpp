#include <cmath>
#include <cstdint>
#include <cstring>

#include <requant/model_files.hpp>
#include <requant/quantize/quantize.hpp>

#include "c_interface/support.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::c_interface_tests {
namespace {

constexpr double sample_numbers[] = {-1, 0.5, 2, -3, 4, 0.25};

/// Sample `index` has `index + 1` rows, of doubles.
int read_rows(void* user, std::size_t index, requant_array* inputs, std::size_t) {
  auto* extents = static_cast<std::int64_t*>(user);
  extents[0] = static_cast<std::int64_t>(index) + 1;
  extents[1] = inputs[0].shape.extents[1];
  inputs[0] = {inputs[0].name, REQUANT_FLOAT64, {extents, 2}, sample_numbers};
  return 0;
}

TEST_CASE("samples from a callback give the library's model") {
  std::int64_t extents[2] = {};
  const requant_samples samples{3, read_rows, extents};
  const char* const options[] = {"--scheme", "w8a4", nullptr};
  const auto result =
      made(requant_result_free, requant_quantize, model_of(rectifier()).get(), &samples, options, nullptr, nullptr);
  const temporary_folder folder;
  succeeds(requant_model_save(requant_result_model(result.get()), (folder / "model.rq").c_str()));

  sample_list same({{tensor({1, 2}, floats{-1, 0.5F})},
                    {tensor({2, 2}, floats{-1, 0.5F, 2, -3})},
                    {tensor({3, 2}, floats{-1, 0.5F, 2, -3, 4, 0.25F})}});
  const quantize_result expected = quantize(rectifier(), same, {.scheme = "w8a4"});
  CHECK(to_rq(load_model(folder / "model.rq")) == to_rq(model_from_bytes(to_rq(expected.model))));
  CHECK(requant_result_sqnr_db(result.get()) == expected.sqnr_db);
  CHECK(doctest::String(requant_result_summary(result.get())) == doctest::Contains("float nodes  0\n"));
  CHECK(requant_result_warning(result.get(), expected.warnings.size()) == nullptr);

  const char* const raw[] = {"--raw", nullptr};
  const owned<requant_model> codes = model_of(expected.model, raw);
  CHECK(requant_model_input(codes.get(), 0)->type != REQUANT_FLOAT32);
  CHECK(requant_model_input(codes.get(), 0)->scale > 0);
}

TEST_CASE("a callback may stop the work, and its mistakes are named") {
  const owned<requant_model> model = model_of(rectifier());
  requant_result* result = nullptr;
  std::int64_t extents[2] = {};
  const auto quantize_with = [&](requant_read_sample read, requant_progress progress = nullptr) {
    const requant_samples samples{3, read, extents};
    return requant_quantize(model.get(), &samples, nullptr, progress, nullptr, &result);
  };
  fails(REQUANT_STOPPED, "returned 7 for sample 0", quantize_with([](auto...) { return 7; }));
  fails(REQUANT_BAD_INPUT, "sample 0: there is no array for input 'x'", quantize_with([](auto...) { return 0; }));
  fails(REQUANT_STOPPED, "has thrown", quantize_with([](auto...) -> int { throw 1; }));
  fails(REQUANT_BAD_USAGE, "'samples.read' is null", quantize_with(nullptr));
  fails(REQUANT_STOPPED, "stopped while judging",
        quantize_with(read_rows, [](void*, const char* stage, std::size_t, std::size_t) {
          return std::strcmp(stage, "judging") == 0 ? 1 : 0;
        }));
  fails(REQUANT_BAD_USAGE, "--calib or --stats is required",
        requant_quantize(model.get(), nullptr, nullptr, nullptr, nullptr, &result));
  CHECK(result == nullptr);
}

}  // namespace
}  // namespace requant::test::c_interface_tests
