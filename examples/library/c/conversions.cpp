#include "conversions.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <utility>

namespace c_interface {

static_assert(REQUANT_FLOAT32 == static_cast<int>(requant::dtype::float32) &&
              REQUANT_BOOL == static_cast<int>(requant::dtype::boolean));

cli::arguments arguments_from(cli::call job, const char* const* options) {
  std::vector<std::string> words;
  for (; options != nullptr && *options != nullptr; ++options) {
    words.emplace_back(*options);
  }
  return cli::arguments_for(job, std::move(words));
}

requant::dtype dtype_from(std::int32_t type) {
  if (type < REQUANT_FLOAT32 || type > REQUANT_BOOL) throw cli::usage_error("there is no type " + std::to_string(type));
  return static_cast<requant::dtype>(type);
}

requant::shape shape_from(const requant_shape& given) {
  if (given.rank < 0) throw cli::usage_error("a shape has the rank " + std::to_string(given.rank));
  const auto extents = items_at(given.extents, static_cast<std::size_t>(given.rank), "extents");
  return {extents.begin(), extents.end()};
}

requant_shape view_of(const requant::shape& extents) {
  return {extents.data(), static_cast<std::int32_t>(extents.size())};
}

void tensor_infos::add(requant::value described) {
  const requant::value& kept = values_.emplace_back(std::move(described));
  requant_tensor_info info{kept.name.c_str(), static_cast<std::int32_t>(kept.type), {nullptr, -1}, 0, 0, 0};
  if (kept.extents) info.shape = view_of(*kept.extents);
  if (kept.extents && std::ranges::count(*kept.extents, requant::dynamic_extent) == 0) {
    info.bytes = std::accumulate(kept.extents->begin(), kept.extents->end(), size_of(kept.type), std::multiplies{});
  }
  if (kept.quantized && kept.quantized->is_per_tensor()) {
    info.scale = kept.quantized->per_tensor().scale;
    info.zero_point = kept.quantized->per_tensor().zero_point;
  }
  infos_.push_back(info);
}

}  // namespace c_interface
