#include "arrays.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include <requant/data/model_inputs.hpp>

namespace binding {
namespace {

using requant::dtype;

struct type_pair {
  dtype ours;
  nb::dlpack::dtype theirs;
};

constexpr type_pair paired(dtype type, nb::dlpack::dtype_code code) {
  return {type, {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(type)), 1}};
}

using enum nb::dlpack::dtype_code;

constexpr type_pair type_pairs[] = {
    paired(dtype::float32, Float), paired(dtype::float64, Float), paired(dtype::float16, Float),
    paired(dtype::int8, Int),      paired(dtype::int16, Int),     paired(dtype::int32, Int),
    paired(dtype::int64, Int),     paired(dtype::uint8, UInt),    paired(dtype::uint16, UInt),
    paired(dtype::uint32, UInt),   paired(dtype::uint64, UInt),   paired(dtype::boolean, Bool),
};

dtype type_of(const array& given) {
  const type_pair* found = std::ranges::find(type_pairs, given.dtype(), &type_pair::theirs);
  if (found == std::end(type_pairs)) throw nb::type_error("expected an array of booleans, integers or floats");
  return found->ours;
}

nb::object array_of(requant::tensor contents) {
  const type_pair* type = std::ranges::find(type_pairs, contents.type(), &type_pair::ours);
  if (type == std::end(type_pairs)) return array_of(requant::fitted_to_input({}, std::move(contents)));

  auto kept = std::make_unique<requant::tensor>(std::move(contents));
  const nb::capsule owner(kept.get(), [](void* held) noexcept { delete static_cast<requant::tensor*>(held); });
  requant::tensor& held = *kept.release();
  const std::vector<std::size_t> extents(held.extents().begin(), held.extents().end());
  return nb::cast(
      nb::ndarray<nb::numpy>(held.bytes().data(), extents.size(), extents.data(), owner, nullptr, type->theirs));
}

}  // namespace

requant::tensor view_of(const array& given) {
  const std::shared_ptr<const void> no_owner(std::shared_ptr<const void>(), &given);
  const auto lent = requant::tensor::lent(type_of(given), {given.shape_ptr(), given.shape_ptr() + given.ndim()},
                                          {static_cast<const std::byte*>(given.data()), given.nbytes()}, no_owner);
  return std::move(const_cast<requant::tensor&>(*lent));  // a session takes its tensors side by side
}

requant::tensor copy_of(const array& given) {
  const requant::tensor view = view_of(given);
  return requant::tensor(view);
}

nb::list arrays_of(std::vector<requant::tensor> tensors) {
  nb::list arrays;
  for (requant::tensor& each : tensors) {
    arrays.append(array_of(std::move(each)));
  }
  return arrays;
}

}  // namespace binding
