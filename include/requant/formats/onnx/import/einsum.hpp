// The import rule for Einsum, which becomes transpositions, sums and matrix products.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// A letter for each axis, and at most one '.' for any number of axes.
using labels = std::string;

REQUANT_LAZY bool has_label(const labels& all, char label) { return all.find(label) != labels::npos; }

/// Those of `all` that are in `others`, or those that are not.
REQUANT_LAZY labels select_labels(labels all, const labels& others, bool are_in) {
  std::erase_if(all, [&](char label) { return has_label(others, label) != are_in; });
  return all;
}

struct einsum_equation {
  std::vector<labels> inputs;
  labels output;

  REQUANT_LAZY explicit einsum_equation(std::string equation) {
    std::erase(equation, ' ');
    const std::size_t arrow = std::min(equation.find("->"), equation.size());
    labels all;
    for (std::size_t start = 0; start <= arrow;) {
      const std::size_t end = std::min(equation.find(',', start), arrow);
      all += inputs.emplace_back(parse(equation.substr(start, end - start)));
      start = end + 1;
    }
    output = arrow < equation.size() ? parse(equation.substr(arrow + 2)) : implied_output(all);
    if (!has_label(all, '.')) std::erase(output, '.');
    require(has_label(all, '.') == has_label(output, '.'), "the output lacks the inputs' '...'");
    for (const char label : output) {
      require(has_label(all, label) && std::ranges::count(output, label) == 1, "the output's label '",
              std::string(1, label), "' is repeated, or is in no input");
    }
  }

 private:
  REQUANT_LAZY static labels parse(std::string term) {
    const std::size_t dots = term.find("...");
    if (dots != labels::npos) term.erase(dots, 3);
    const auto is_letter = [](char c) { return ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z'); };
    require(std::ranges::all_of(term, is_letter) && term.size() <= max_rank, "'", term, "' is no list of axes");
    if (dots != labels::npos) term.insert(dots, 1, '.');
    return term;
  }

  /// The '...', then the labels that appear once, in the order of their codes.
  REQUANT_LAZY static labels implied_output(const labels& all) {
    labels once = all;
    std::ranges::sort(once);
    once.erase(std::ranges::unique(once).begin(), once.end());
    std::erase_if(once, [&](char label) { return label == '.' || std::ranges::count(all, label) > 1; });
    return '.' + once;
  }
};

/// A value whose axes have labels. Its '.', once it leads, lets every other axis be counted from the end, so that no
/// step needs to know a rank.
class labelled_value {
 public:
  REQUANT_LAZY labelled_value(node_import& in, value_id id, labels axes) : in_(&in), id_(id), axes_(std::move(axes)) {
    if (has_label(axes_, '.')) return;
    const std::size_t rank = in.builder().rank(id).value_or(axes_.size());
    require(rank == axes_.size(), "'", axes_, "' does not fit an input of rank ", rank);
  }

  const labels& axes() const noexcept { return axes_; }

  /// Takes the diagonal along repeated labels, and sums over those that are not `needed`.
  REQUANT_LAZY void simplify(const labels& needed) {
    for (const char label : labels(axes_)) {
      while (std::ranges::count(axes_, label) > 1) {
        take_diagonal(label);
      }
    }
    drop(ops::reduce_sum::name, select_labels(axes_, needed, false), {{"keepdims", 0}});
  }

  /// With its axes in the order of `layout`, and an axis of 1 for each label there that it lacks, but for leading ones.
  REQUANT_LAZY value_id aligned(const labels& layout) {
    arrange(select_labels(layout, axes_, true));
    shape added;
    for (std::size_t i = std::min(layout.find_first_of(axes_), layout.size()); i < layout.size(); ++i) {
      if (!has_label(axes_, layout[i])) added.push_back(static_cast<std::int64_t>(i) - std::ssize(layout));
    }
    return added.empty() ? id_ : make().unsqueeze(id_, added);
  }

  /// The product with `other`, summed over the shared labels that are not `needed`.
  REQUANT_LAZY labelled_value times(labelled_value other, const labels& needed) {
    const labels shared = select_labels(select_labels(axes_, other.axes_, true), ".", false);
    const labels summed = select_labels(shared, needed, false);
    const labels batch = (has_label(axes_ + other.axes_, '.') ? "." : "") + select_labels(shared, needed, true);
    labels rows = select_labels(axes_, shared + '.', false);
    labels columns = select_labels(other.axes_, shared + '.', false);
    if (summed.empty()) {
      const labels layout = batch + rows + columns;
      return {*in_, in_->add_main(ops::mul::name, {aligned(layout), other.aligned(layout)}), layout};
    }
    // The last free axis of each side is that of its matrices, and the others are broadcast like the batch.
    const char row = take_matrix_axis(rows, '<');
    const char column = other.take_matrix_axis(columns, '>');
    const labels leading = batch + rows + columns;
    const value_id a = merged(aligned(leading + row + summed), std::ssize(summed));
    const value_id b = merged(other.aligned(leading + column + summed), std::ssize(summed));
    labelled_value product(*in_, in_->add_main(ops::matmul::name, {a, b}, {{"transpose_b", 1}}),
                           leading + row + column);
    product.drop(ops::squeeze::name, select_labels("<>", product.axes_, true));
    return product;
  }

 private:
  node_builder make() const { return in_->make(); }

  REQUANT_LAZY std::int64_t axis_of(char label) const {
    const std::size_t position = axes_.find(label);
    return static_cast<std::int64_t>(position) - (position < axes_.find('.') ? 0 : std::ssize(axes_));
  }

  REQUANT_LAZY void drop(std::string_view op, const labels& dropped, attribute_map attributes = {}) {
    if (dropped.empty()) return;
    shape which(dropped.size());
    std::ranges::transform(dropped, which.begin(), [&](char label) { return axis_of(label); });
    id_ = make()(op, {id_, make().integers(which)}, std::move(attributes));
    axes_ = select_labels(axes_, dropped, false);
  }

  REQUANT_LAZY void arrange(const labels& wanted) {
    if (wanted == axes_) return;
    const std::size_t dots = wanted.find('.');
    if (dots == labels::npos) {
      shape order(wanted.size());
      std::ranges::transform(wanted, order.begin(), [&](char label) { return axis_of(label); });
      id_ = make().transpose(id_, order);
      axes_ = wanted;
      return;
    }
    for (std::size_t i = dots; i-- > 0;) {
      move_to_edge(wanted[i], true);
    }
    for (const char label : wanted.substr(dots + 1)) {
      move_to_edge(label, false);
    }
  }

  REQUANT_LAZY void move_to_edge(char label, bool to_front) {
    if ((to_front ? axes_.front() : axes_.back()) == label) return;
    id_ = in_->move_axis(id_, axis_of(label), to_front ? 0 : -1);
    std::erase(axes_, label);
    axes_.insert(to_front ? 0 : axes_.size(), 1, label);
  }

  /// The diagonal of an n x n matrix is every (n + 1)th of its elements.
  REQUANT_LAZY void take_diagonal(char label) {
    for (const char alias : {'1', '2'}) {
      axes_[axes_.find(label)] = alias;
      move_to_edge(alias, false);
    }
    const node_builder add = make();
    const value_id side = add.extent(id_, -1);
    const value_id area = add(ops::mul::name, {side, side});
    const value_id flat = add.reshape(id_, {add.extents(id_, 0, -2), area});
    id_ = add.slice(flat, -1, add.integers({0}), area, add(ops::add::name, {side, add.integer(1)}));
    axes_.pop_back();
    axes_.back() = label;
  }

  /// Removes and returns the last of `free`. If there is none, the value gets an axis of 1 called `spare`.
  REQUANT_LAZY char take_matrix_axis(labels& free, char spare) {
    if (free.empty()) {
      id_ = make().unsqueeze(id_, {-1});
      axes_ += spare;
      return spare;
    }
    const char last = free.back();
    free.pop_back();
    return last;
  }

  /// With its last `count` axes as one.
  REQUANT_LAZY value_id merged(value_id x, std::int64_t count) const {
    const node_builder add = make();
    return count == 1
               ? x
               : add.reshape(x, {add.extents(x, 0, -count), add(ops::reduce_prod::name, {add.extents(x, -count)})});
  }

  node_import* in_;
  value_id id_;
  labels axes_;
};

/// Multiplies from the left, and sums over each label as soon as nothing further needs it.
REQUANT_LAZY value_id einsum(node_import& in, const node_builder&) {
  const auto given = in.take<std::string>("equation", "");
  const auto equation = within("attribute 'equation'", [&] { return einsum_equation(given); });
  const std::size_t count = equation.inputs.size();
  require(count == in.inputs.size(), "attribute 'equation' is for ", count, " inputs, not ", in.inputs.size());
  std::vector<labels> needed_after(count, equation.output);
  for (std::size_t i = count - 1; i-- > 0;) {
    const labels& later = needed_after[i + 1];
    needed_after[i] = later + select_labels(equation.inputs[i + 1], later, false);
  }

  labelled_value result(in, in.input(0), equation.inputs[0]);
  result.simplify(needed_after[0]);
  for (std::size_t i = 1; i < count; ++i) {
    labelled_value factor(in, in.input(i), equation.inputs[i]);
    factor.simplify(needed_after[i] + result.axes());
    result = result.times(factor, needed_after[i]);
  }
  return result.aligned(equation.output);
}

REQUANT_LAZY rule_table<node_reader> einsum_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"Einsum", spelt_out<einsum>},
  };
  return rules;
}

}  // namespace requant::detail::onnx
