// Metrics of the overlap between chosen and true classes, as in segmentation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <requant/evaluate/metrics/parts.hpp>
#include <requant/evaluate/metrics/resizing.hpp>

namespace requant::detail {

/// How the first output gives a class for each position.
struct class_layout {
  channel_axis scores = channel_axis::last;
  std::size_t classes = 0;  ///< if not 0, the output holds indices below this, and no scores
  bool is_resized = false;  ///< bilinearly, from the scores' height and width to the label's
  bool skips_unlabelled_classes = false;
};

/// The mean intersection over union of the classes that occur, or one class's F1 score. A position whose label is not
/// a class, such as 255 or -1, is left out.
REQUANT_LAZY class class_overlap final : public labelled_percentage {
 public:
  REQUANT_LAZY explicit class_overlap(class_layout layout, std::optional<std::size_t> f1_class = {})
      : layout_(layout), f1_class_(f1_class), tallies_(layout.classes) {}

  void add(const scored_sample& sample) override {
    const std::vector<std::int64_t> chosen = choices(sample.outputs.front(), label_of(sample));
    const std::vector<std::int64_t> labels = indices_in(label_of(sample), "the label");
    require(chosen.size() == labels.size(), "the first output, of shape ", sample.outputs.front().extents(),
            ", is read as ", chosen.size(), " positions of ", tallies_.size(), " classes, but the label has ",
            labels.size(), " positions");
    for (std::size_t i = 0; i < labels.size(); ++i) {
      if (!is_class(labels[i])) continue;
      require(is_class(chosen[i]), "the first output holds ", chosen[i], ", but there are ", tallies_.size(),
              " classes");
      ++tallies_[static_cast<std::size_t>(labels[i])].labelled;
      ++tallies_[static_cast<std::size_t>(chosen[i])].chosen;
      if (chosen[i] == labels[i]) ++tallies_[static_cast<std::size_t>(labels[i])].both;
    }
  }

  double result() const override { return 100 * (f1_class_ ? f1(*f1_class_) : mean_iou()); }

 private:
  struct tally {
    double labelled = 0;
    double chosen = 0;
    double both = 0;
  };

  bool is_class(std::int64_t index) const noexcept { return index >= 0 && std::cmp_less(index, tallies_.size()); }

  REQUANT_LAZY static tensor as_large_as(const tensor& label, const tensor& scores) {
    const shape size = squeezed(label.extents());
    require(size.size() == 2 && scores.rank() == 4, "the first output cannot be resized to a label of shape ",
            label.extents(), ": both must be one picture");
    return resized(resized(scores, 1, size[0], interpolation::linear), 2, size[1], interpolation::linear);
  }

  REQUANT_LAZY std::vector<std::int64_t> choices(const tensor& output, const tensor& label) {
    if (layout_.classes > 0) return indices_in(output, "the first output");
    const tensor by_position = with_channels_last(output, layout_.scores);
    const row_matrix scores(layout_.is_resized ? as_large_as(label, by_position) : by_position, "the first output");
    require(scores.columns() > 1, "the first output, of shape ", output.extents(), ", is not scores of classes");
    if (tallies_.size() < scores.columns()) tallies_.resize(scores.columns());
    std::vector<std::int64_t> chosen;
    for (std::size_t i = 0; i < scores.rows(); ++i) {
      chosen.push_back(static_cast<std::int64_t>(position_of_highest(scores.row(i))));
    }
    return chosen;
  }

  REQUANT_LAZY double f1(std::size_t index) const {
    require(index < tallies_.size(), "there is no class ", index, " among ", tallies_.size());
    const tally& counts = tallies_[index];
    return counts.both == 0 ? 0 : 2 * counts.both / (counts.labelled + counts.chosen);
  }

  REQUANT_LAZY double mean_iou() const {
    double sum = 0;
    double occurring = 0;
    for (const tally& counts : tallies_) {
      const double either = counts.labelled + counts.chosen - counts.both;
      if (either == 0 || (layout_.skips_unlabelled_classes && counts.labelled == 0)) continue;
      sum += counts.both / either;
      ++occurring;
    }
    require(occurring > 0, "no label is one of the ", tallies_.size(), " classes");
    return sum / occurring;
  }

  class_layout layout_;
  std::optional<std::size_t> f1_class_;
  std::vector<tally> tallies_;
};

}  // namespace requant::detail
