// Joining tensors along an axis, and taking them apart.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include <requant/core/fixed_point.hpp>
#include <requant/ops/movement/data_mover.hpp>
#include <requant/ops/movement/family.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<concat, Lazy> : concat {
  static constexpr trait traits = trait::moves_data | trait::keeps_rank;
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  bool permute(layout_context& context) {
    context.permute_all_inputs();
    axis = context.moved(axis);
    return true;
  }

  void infer(shape_context& context) const {
    const operand& first = context.input(0);
    const std::size_t along = detail::resolve_axis(axis, first.rank());
    shape extents = first.extents;
    for (std::size_t index = 1; index < context.input_count(); ++index) {
      detail::require_same_codes(context, index);
      const shape& part = context.input(index).extents;
      shape expected = first.extents;
      if (part.size() == first.rank()) expected[along] = part[along];
      detail::require(part == expected, "the shapes ", first.extents, " and ", part, " do not join along axis ", axis);
      extents[along] += part[along];
    }
    context.set_output(0, first.type, std::move(extents));
  }

  void quantize(quantize_context& context) const {
    std::vector<std::size_t> parts(context.current().inputs.size());
    std::iota(parts.begin(), parts.end(), 0);
    detail::quantize_joined(context, parts);
  }

  /// Where each input is one run of the output, it is computed there and need not be copied.
  step prepare(auto, plan_context& context) const {
    const operand& y = context.output(0);
    const std::size_t along = detail::resolve_axis(axis, y.rank());
    const bool is_one_run = detail::split_at(y.extents, along).outer == 1;
    struct part {
      detail::view_copy copy;
      std::size_t offset;
    };
    std::vector<part> parts;
    std::int64_t start = 0;
    for (std::size_t index = 0; index < context.input_count(); ++index) {
      const shape& extents = context.input(index).extents;
      auto target = detail::strided_view::of(y.extents);
      target.narrow(along, std::exchange(start, start + extents[along]), extents[along]);
      const std::size_t offset = static_cast<std::size_t>(target.first) * size_of(y.type);
      detail::copy_views copy{detail::strided_view::of(extents), target};
      if (is_one_run && context.input(index).size() > 0) context.place_input(index, offset);
      if (!is_one_run) copy = detail::merge_earlier_copies(context, index, {copy}).front();
      parts.push_back({{context, y.type, copy.from, copy.to}, offset});
    }
    return [parts = std::move(parts)](const frame& run) {
      for (std::size_t index = 0; index < parts.size(); ++index) {
        const std::span<const std::byte> x = run.input(index);
        if (!x.empty() && x.data() != &run.output(0)[parts[index].offset]) parts[index].copy(x, run.output(0));
      }
    };
  }
};

template <class Lazy>
struct definition<split, Lazy> : split, detail::data_mover {
  static constexpr trait traits = trait::rearranges;

  bool permute(layout_context& context) {
    axis = context.moved(axis);
    return true;
  }

  void infer(shape_context& context) const {
    const std::vector<detail::strided_view> views = parts(context);
    for (std::size_t index = 0; index < views.size(); ++index) {
      context.set_output(index, context.input(0).type, views[index].extents);
    }
  }

  step prepare(auto, plan_context& context) const {
    const std::vector<detail::strided_view> views = parts(context);
    std::vector<detail::copy_views> wanted;
    std::ranges::for_each(views,
                          [&](const auto& view) { wanted.push_back({view, detail::strided_view::of(view.extents)}); });
    wanted = detail::merge_earlier_copies(context, 0, std::move(wanted));
    std::vector<std::pair<std::size_t, detail::view_copy>> copies;
    for (std::size_t index = 0; index < wanted.size(); ++index) {
      if (!context.has_output(index)) continue;
      copies.emplace_back(index,
                          detail::view_copy(context, context.input(0).type, wanted[index].from, wanted[index].to));
    }
    return [copies = std::move(copies)](const frame& run) {
      for (const auto& [index, copy] : copies) {
        copy(run.input(0), run.output(index));
      }
    };
  }

 private:
  static shape even_lengths(std::int64_t total, std::size_t count) {
    const auto longest = static_cast<std::int64_t>(detail::ceil_div(static_cast<std::size_t>(total), count));
    shape lengths(count);
    for (std::int64_t& length : lengths) {
      length = std::min(longest, total);
      total -= length;
    }
    return lengths;
  }

  std::vector<detail::strided_view> parts(shape_context& context) const {
    const shape& extents = context.input(0).extents;
    const std::size_t along = detail::resolve_axis(axis, extents.size());
    const std::size_t count = context.output_count();
    detail::require(count > 0, "it has no output");
    const shape lengths = context.has_input(1) ? context.integers(1) : even_lengths(extents[along], count);
    const auto is_length = [&](std::int64_t length) { return 0 <= length && length <= extents[along]; };
    detail::require(lengths.size() == count && std::ranges::all_of(lengths, is_length) &&
                        std::reduce(lengths.begin(), lengths.end()) == extents[along],
                    "the lengths ", lengths, " do not split an axis of ", extents[along], " into ", count);

    std::vector views(count, detail::strided_view::of(extents));
    std::int64_t start = 0;
    for (std::size_t index = 0; index < count; ++index) {
      views[index].narrow(along, std::exchange(start, start + lengths[index]), lengths[index]);
    }
    return views;
  }
};

}  // namespace requant::ops
