// gemmlowp's output pipeline from int32 to uint8, which on x86 is vectorised for SSE4.1.
#include <gemmlowp/public/gemmlowp.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <tuple>
#include <type_traits>
#include <vector>

#include <requant/core/config.hpp>

#include "../harness.hpp"

namespace requant::bench {
namespace {

REQUANT_FLATTEN void requantize(std::span<const std::int32_t> sums,
                                const gemmlowp::OutputStageQuantizeDownInt32ByFixedPoint& rescale, std::uint8_t* y) {
  using block = gemmlowp::RegBlockInt32<8, 4>;
  constexpr std::size_t block_size = block::kScalarCount;
  const auto stages = std::make_tuple(rescale, gemmlowp::OutputStageSaturatingCastToUint8{});
  const gemmlowp::OutputPipelineEvalImpl<std::remove_const_t<decltype(stages)>, 0, block> pipeline(stages);
  for (std::size_t i = 0; i < sums.size(); i += block_size) {
    const gemmlowp::MatrixMap<const std::int32_t, gemmlowp::MapOrder::ColMajor> source(&sums[i], block::kRows,
                                                                                       block::kCols);
    const auto codes = pipeline.Eval(gemmlowp::Load<block>(source, 0, 0), 0, 0);
    std::memcpy(y + i, codes.buf.reg, block_size);
  }
}

contender prepare_requantize() {
  const gemmlowp::OutputStageQuantizeDownInt32ByFixedPoint rescale{
      .result_fixedpoint_multiplier = 1'801'439'851, .result_shift = 23, .result_offset_after_shift = 128};  // 1e-7
  const auto sums = random_elements<std::int32_t>(cached_elements);
  std::vector<std::uint8_t> y(sums.size());
  return {[=]() mutable { requantize(sums, rescale, y.data()); }};
}

[[maybe_unused]] const bool registered = [] {
  add_benchmark({"requantize", "flat", "a8", "gemmlowp"}, {operation::element, cached_elements}, prepare_requantize);
  return true;
}();

}  // namespace
}  // namespace requant::bench
