// Softmax and LogSoftmax along any one axis.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include <requant/graph/operator.hpp>
#include <requant/graph/shared_function.hpp>
#include <requant/kernels/wide_rows.hpp>
#include <requant/ops/normalisation/family.hpp>
#include <requant/ops/normalisation/rows.hpp>
#include <requant/ops/normalisation/stated_softmax.hpp>

namespace requant {
namespace detail {

/// Feeds a kernel the rows along an axis, transposing to make it the last if need be, and finds each row's mask.
class softmax_step {
 public:
  using kernel = shared_function<void(const softmax_rows&)>;

  REQUANT_LAZY softmax_step(plan_context& context, std::size_t axis, kernel compute)
      : softmax_step(context, order_moving(static_cast<std::int64_t>(axis), -1, context.input(0).rank()),
                     std::move(compute)) {}

  /// Where nothing has to be transposed first, the rows may come straight from the node before.
  REQUANT_LAZY step planned(plan_context& context) const {
    if (restore_ || (mask_ && mask_->is_copied())) return *this;
    constexpr double element_cost = 64;
    const auto compute = [*this](const frame& run, row_block block) {
      if (block.x == nullptr) block.x = run.input(0).data() + block.first * length_ * x_size_;
      compute_block(run, block, mask_ ? mask_->fetch(run) : nullptr);
    };
    return context.by_rows({rows_, sheet_rows_, element_cost * static_cast<double>(length_), true, compute});
  }

  REQUANT_LAZY void operator()(const frame& run) const {
    const std::byte* x = x_.fetch(run);
    const std::byte* mask = mask_ ? mask_->fetch(run) : nullptr;
    std::byte* y = restore_ ? run.get(transposed_y_).data() : run.output(0).data();
    const std::size_t piece = rows_per_task(length_);
    const std::size_t pieces = ceil_div(sheet_rows_, piece);
    run.parallel_for(rows_ / sheet_rows_ * pieces, [&](std::size_t task, std::size_t worker) {
      const std::size_t in_sheet = task % pieces * piece;
      const std::size_t row = task / pieces * sheet_rows_ + in_sheet;
      const std::size_t count = std::min(piece, sheet_rows_ - in_sheet);
      compute_block(run, {x + row * length_ * x_size_, y + row * length_ * y_size_, row, count, worker, false}, mask);
    });
    if (restore_) (*restore_)(run.get(transposed_y_), run.output(0));
  }

 private:
  REQUANT_LAZY softmax_step(plan_context& context, const shape& order, kernel compute)
      : compute_(std::move(compute)),
        x_(context, 0, strided_view::of(context.input(0).extents).transposed(order)),
        length_(static_cast<std::size_t>(context.input(0).extents[order.back()])),
        rows_(context.input(0).size() / length_),
        sheet_rows_(rows_),
        x_size_(size_of(context.input(0).type)),
        y_size_(size_of(context.output(0).type)) {
    const strided_view moved = strided_view::of(context.output(0).extents).transposed(order);
    if (!moved.is_dense()) {
      restore_.emplace(context, context.output(0).type, strided_view::of(moved.extents), moved);
      transposed_y_ = context.reserve<std::byte>(context.output(0).bytes());
    }
    if (context.has_input(1)) plan_mask(context, order, moved.extents);
    constexpr std::size_t longest_held = 1 << 16;
    if (context.input(0).quantized && length_ <= longest_held) {
      space_ = context.reserve_per_worker<std::int32_t>(softmax_rows::space_for(length_));
    }
  }

  REQUANT_LAZY void compute_block(const frame& run, const row_block& block, const std::byte* mask) const {
    compute_({.x = block.x,
              .y = block.y,
              .count = block.count,
              .mask = mask == nullptr ? nullptr : mask + mask_offset(block.first) * mask_size_,
              .mask_stride = mask == nullptr ? 0 : static_cast<std::size_t>(mask_rows_.strides.back()),
              .space = run.get(space_, block.worker)});
  }

  /// The mask is laid out in whole rows, but is not repeated along the other axes over which it is broadcast.
  REQUANT_LAZY void plan_mask(plan_context& context, const shape& order, const shape& moved_extents) {
    const shape extents = with_rank(context.input(1).extents, order.size());
    strided_view whole_rows = strided_view{extents, broadcast_strides(extents, order.size())}.transposed(order);
    whole_rows.extents.back() = moved_extents.back();
    mask_.emplace(context, 1, whole_rows);
    mask_size_ = size_of(context.input(1).type);

    const std::size_t rank = order.size() + 1;  // so that even a single row has an axis of rows
    mask_rows_ = {with_rank(moved_extents, rank), broadcast_strides(whole_rows.extents, rank)};
    mask_rows_.extents.pop_back();
    mask_rows_.strides.pop_back();
    sheet_rows_ = static_cast<std::size_t>(mask_rows_.extents.back());
  }

  REQUANT_LAZY std::size_t mask_offset(std::size_t row) const noexcept {
    std::size_t offset = 0;
    for (std::size_t axis = mask_rows_.extents.size(); axis-- > 0;) {
      const auto extent = static_cast<std::size_t>(mask_rows_.extents[axis]);
      offset += row % extent * static_cast<std::size_t>(mask_rows_.strides[axis]);
      row /= extent;
    }
    return offset;
  }

  kernel compute_;
  dense_input x_;
  std::size_t length_;
  std::size_t rows_;
  std::size_t sheet_rows_;  // neighbouring rows whose masks are evenly spaced
  std::size_t x_size_;
  std::size_t y_size_;
  std::size_t mask_size_ = 0;
  std::optional<dense_input> mask_;
  strided_view mask_rows_;
  std::optional<view_copy> restore_;
  scratch<std::byte> transposed_y_;
  scratch<std::int32_t> space_;
};

template <class Operator>
struct axis_operator : Operator {
  using signatures = forms<signature<float>, signature<any_quantized>, signature<wide_real>>;

  bool permute(layout_context& context) {
    // A kernel needs its axis last, so moving it away from there would only bring the transposition inside.
    this->axis = context.moved(this->axis);
    return !context.has_input(1) && std::cmp_equal(this->axis + 1, context.rank());
  }

 protected:
  /// `make(section, length)` gives the kernel.
  template <class Make>
  step make_step(plan_context& context, const Make& make) const {
    const std::size_t index = resolve_axis(this->axis, context.input(0).rank());
    const auto length = static_cast<std::size_t>(context.input(0).extents[index]);
    return softmax_step(context, index, make(kernels_for<softmax_kernels>(context.instruction_set()), length))
        .planned(context);
  }

  step make_wide_step(plan_context& context, bool gives_logarithm) const {
    return make_step(context, [=](const softmax_kernels&, std::size_t length) {
      return [=](const softmax_rows& rows) {
        for (std::size_t row = 0; row < rows.count; ++row) {
          const auto* kept = static_cast<const bool*>(rows.mask);
          kernels::wide_softmax({static_cast<const wide_real*>(rows.x) + row * length, length},
                                kept == nullptr ? nullptr : kept + row * rows.mask_stride, gives_logarithm,
                                {static_cast<wide_real*>(rows.y) + row * length, length});
        }
      };
    });
  }

  void infer_output(shape_context& context) const {
    resolve_axis(this->axis, context.input(0).rank());
    context.set_output(0, context.input(0).type, context.input(0).extents);
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<softmax, Lazy> : detail::axis_operator<softmax> {
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    infer_output(context);
    if (!context.has_input(1)) return;
    const dtype type = context.input(1).type;
    detail::require(type == dtype::boolean || (is_floating(type) && is_floating(context.input(0).type)), "a mask of ",
                    type, " does not suit scores of ", context.input(0).type);
    detail::require_broadcasts(context, 1, "mask");
  }

  void quantize(quantize_context& context) const {
    context.apply(context.is_real_input(1) ? quantize_rule::none : quantize_rule::rescale);
  }

  step prepare(wide_form auto, plan_context& context) const { return make_wide_step(context, false); }

  step prepare(float_form auto, plan_context& context) const {
    const bool adds_mask = context.has_input(1) && context.input(1).type != dtype::boolean;
    return make_step(context, [&](const detail::softmax_kernels& section, std::size_t length) {
      return [=](const detail::softmax_rows& rows) { section.float_softmax(rows, length, adds_mask); };
    });
  }

  step prepare(quantized_form auto, plan_context& context) const {
    if (table) {
      return make_step(context, [&](const detail::softmax_kernels&, std::size_t length) {
        return detail::stated_softmax(table, length, context);
      });
    }
    return make_step(context, [&](const detail::softmax_kernels& section, std::size_t length) {
      return section.softmax(length, detail::stored_encoding_of(context.input(0)),
                             detail::stored_encoding_of(context.output(0)));
    });
  }
};

template <class Lazy>
struct definition<log_softmax, Lazy> : detail::axis_operator<log_softmax> {
  static constexpr quantize_rule rule = quantize_rule::rescale;

  void infer(shape_context& context) const {
    detail::require(!context.has_input(1), "there is no input 1");
    infer_output(context);
  }

  step prepare(wide_form auto, plan_context& context) const { return make_wide_step(context, true); }

  step prepare(float_form auto, plan_context& context) const {
    return make_step(context, [](const detail::softmax_kernels& section, std::size_t length) {
      return [=](const detail::softmax_rows& rows) {
        const std::size_t size = rows.count * length;
        section.float_log_softmax({static_cast<const float*>(rows.x), size}, length,
                                  {static_cast<float*>(rows.y), size});
      };
    });
  }

  step prepare(quantized_form auto, plan_context& context) const {
    return make_step(context, [&](const detail::softmax_kernels& section, std::size_t length) {
      return section.log_softmax(length, detail::stored_encoding_of(context.input(0)),
                                 detail::stored_encoding_of(context.output(0)));
    });
  }
};

}  // namespace ops
}  // namespace requant
