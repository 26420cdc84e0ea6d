// Resizing, cropping and normalising pictures for a model's input.
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "file_reader.hpp"
#include "image_file.hpp"
#include "words.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;

/// What the shape of the model's input says about pictures: [1?, channels, height, width], or the channels last.
struct image_layout {
  explicit image_layout(const requant::value& input) {
    const requant::shape extents = input.extents.value_or(requant::shape{});
    require(extents.size() == 3 || extents.size() == 4, "input '", input.name,
            "' does not have the 3 or 4 axes of a picture");
    const auto axes = std::span(extents).last(3);
    const auto counts_channels = [](std::int64_t extent) { return extent == 1 || extent == 3; };
    require(counts_channels(axes[0]) || counts_channels(axes[2]), "input '", input.name, "' of shape ",
            describe_shape(extents), " has no axis of 1 or 3 channels");
    is_channel_first = counts_channels(axes[0]);
    channels = static_cast<int>(is_channel_first ? axes[0] : axes[2]);
    const auto sides = is_channel_first ? axes.last(2) : axes.first(2);
    const auto is_fixed = [](std::int64_t side) { return side > 0 && std::in_range<int>(side); };
    if (std::ranges::all_of(sides, is_fixed)) size = {static_cast<int>(sides[0]), static_cast<int>(sides[1])};
  }

  bool is_channel_first = true;
  int channels = 0;
  std::optional<image_size> size;
};

/// One number for each channel, from one, all or none.
std::vector<float> per_channel(std::vector<float> numbers, float otherwise, int channels, const std::string& option) {
  if (numbers.size() <= 1) numbers.assign(channels, numbers.empty() ? otherwise : float{numbers.front()});
  if (std::cmp_not_equal(numbers.size(), channels) ||
      !std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); })) {
    throw usage_error(text(option, " takes one finite number, or one for each of the ", channels, " channels"));
  }
  return numbers;
}

/// The smallest size with the proportions of `size` that covers `target`. The longer side rounds down.
image_size covering(image_size size, image_size target) {
  const auto scaled = [](std::int64_t side, int numerator, int denominator) {
    return static_cast<int>(std::min<std::int64_t>(side * numerator / denominator, 1 << 30));
  };
  const int width = scaled(size.width, target.height, size.height);
  return width >= target.width ? image_size{target.height, width}
                               : image_size{scaled(size.height, target.width, size.width), target.width};
}

/// Where a centred crop starts. Half a pixel goes to the even side, as in torchvision.
int crop_start(int side, int crop) { return static_cast<int>(std::nearbyint((side - crop) / 2.0)); }

class picture_input {
 public:
  picture_input(const image_arguments& given, requant::value input)
      : input_(std::move(input)),
        layout_(input_),
        resize_(given.resize),
        crop_(given.crop.empty() ? layout_.size : image_size{given.crop.front(), given.crop.back()}),
        mean_(per_channel(given.mean, 0, layout_.channels, "--mean")),
        deviation_(per_channel(given.deviation, 1, layout_.channels, "--deviation")),
        reverses_channels_(given.channel_order == "bgr") {
    if (given.resize.size() > 2 || given.crop.size() > 2) throw usage_error("--resize and --crop take N or HxW");
    if (std::ranges::min(deviation_) < 1) {
      throw usage_error("--mean and --deviation apply to pixels of 0 to 255: multiply those for 0 to 1 by 255");
    }
  }

  requant::tensor operator()(const fs::path& file) const {
    image picture = read_image(file, layout_.channels);
    return within(file.string(), [&] {
      const image_size scaled = scaled_size(picture.size);
      return normalised_centre(resized(std::move(picture), scaled), crop_.value_or(scaled));
    });
  }

 private:
  image_size scaled_size(image_size original) const {
    if (resize_.size() == 2) return {resize_[0], resize_[1]};
    if (resize_.size() == 1) return covering(original, {resize_[0], resize_[0]});
    return crop_ ? covering(original, *crop_) : original;
  }

  requant::tensor normalised_centre(const image& picture, image_size crop) const {
    require(crop.height <= picture.size.height && crop.width <= picture.size.width, "resized to ", picture.size.height,
            "x", picture.size.width, ", the picture is smaller than the crop of ", crop.height, "x", crop.width);
    const int channels = layout_.channels;
    const int top = crop_start(picture.size.height, crop.height);
    const int left = crop_start(picture.size.width, crop.width);

    requant::shape extents{crop.height, crop.width};
    extents.insert(layout_.is_channel_first ? extents.begin() : extents.end(), channels);
    if (input_.extents->size() == 4) extents.insert(extents.begin(), 1);
    requant::tensor numbers(requant::dtype::float32, extents);
    const std::size_t pixel_stride = layout_.is_channel_first ? 1 : channels;
    const std::size_t channel_stride = layout_.is_channel_first ? numbers.size() / channels : 1;
    const std::span<float> levels = numbers.values<float>();
    std::size_t start = 0;
    for (int row = 0; row < crop.height; ++row) {
      for (int column = 0; column < crop.width; ++column, start += pixel_stride) {
        const std::uint8_t* pixel = picture.at(top + row, left + column);
        for (int channel = 0; channel < channels; ++channel) {
          const float level = pixel[reverses_channels_ ? channels - 1 - channel : channel];
          levels[start + channel * channel_stride] = (level - mean_[channel]) / deviation_[channel];
        }
      }
    }
    return numbers;
  }

  requant::value input_;
  image_layout layout_;
  std::vector<int> resize_;
  std::optional<image_size> crop_;
  std::vector<float> mean_;
  std::vector<float> deviation_;
  bool reverses_channels_;
};

}  // namespace

file_reader picture_reader(const image_arguments& given, const requant::value& input) {
  return picture_input(given, input);
}

}  // namespace cli
