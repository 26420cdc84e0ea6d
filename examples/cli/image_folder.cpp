#include "image_folder.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include <requant/io/file.hpp>
#include <requant/io/model_inputs.hpp>

#include "image_file.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;
namespace detail = requant::detail;
using detail::require;

std::vector<fs::path> pictures_at(const fs::path& path) {
  const std::vector<std::string> extensions{".jpg", ".jpeg", ".png"};
  if (detail::is_folder(path)) return detail::files_in(path, extensions);
  if (std::ranges::count(extensions, detail::extension_of(path)) > 0) return {path};
  return {};
}

/// What the shape of the model's input says about pictures: [1?, channels, height, width], or the channels last.
struct image_layout {
  explicit image_layout(const requant::value& input) {
    const requant::shape extents = input.extents.value_or(requant::shape{});
    require(extents.size() == 3 || extents.size() == 4, "input '", input.name,
            "' does not have the 3 or 4 axes of a picture");
    const auto axes = std::span(extents).last(3);
    const auto counts_channels = [](std::int64_t extent) { return extent == 1 || extent == 3; };
    require(counts_channels(axes[0]) || counts_channels(axes[2]), "input '", input.name, "' of shape ",
            detail::describe_extents(extents), " has no axis of 1 or 3 channels");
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
    throw usage_error(detail::text(option, " takes one finite number, or one for each of the ", channels, " channels"));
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

class picture_data final : public requant::data_source {
 public:
  picture_data(std::string title, std::vector<fs::path> files, const image_arguments& given, requant::value input)
      : name_(std::move(title)),
        files_(std::move(files)),
        input_(std::move(input)),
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

  std::string name() const override { return name_; }
  std::size_t size() const override { return files_.size(); }

  std::vector<requant::tensor> sample(std::size_t index) override {
    image picture = read_image(files_.at(index), layout_.channels);
    return detail::within(files_[index].string(), [&] {
      const image_size scaled = scaled_size(picture.size);
      requant::tensor numbers = normalised_centre(resized(std::move(picture), scaled), crop_.value_or(scaled));
      require(detail::accepts_shape(input_, numbers.extents()), "the shape ", numbers.extents(),
              " does not fit input '", input_.name, "' of shape ", detail::describe_extents(*input_.extents));
      return std::vector{detail::converted_exactly(std::move(numbers), input_.type)};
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
    const int top = (picture.size.height - crop.height) / 2;
    const int left = (picture.size.width - crop.width) / 2;

    requant::tensor numbers(requant::dtype::float32, {crop.height, crop.width, channels});
    float* next = numbers.values<float>().data();
    for (int row = 0; row < crop.height; ++row) {
      for (int column = 0; column < crop.width; ++column) {
        const std::uint8_t* pixel = picture.at(top + row, left + column);
        for (int channel = 0; channel < channels; ++channel) {
          const float level = pixel[reverses_channels_ ? channels - 1 - channel : channel];
          *next++ = (level - mean_[channel]) / deviation_[channel];
        }
      }
    }
    if (layout_.is_channel_first) numbers = detail::transposed(numbers, {2, 0, 1});
    numbers.reshape(detail::with_rank(numbers.extents(), input_.extents->size()));
    return numbers;
  }

  std::string name_;
  std::vector<fs::path> files_;
  requant::value input_;
  image_layout layout_;
  std::vector<int> resize_;
  std::optional<image_size> crop_;
  std::vector<float> mean_;
  std::vector<float> deviation_;
  bool reverses_channels_;
};

}  // namespace

bool holds_pictures(const fs::path& path) { return !pictures_at(path).empty(); }

std::unique_ptr<requant::data_source> open_pictures(const std::vector<fs::path>& paths, const image_arguments& given,
                                                    const requant::graph& model) {
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    const std::vector<fs::path> found = pictures_at(path);
    require(!found.empty(), path.string(), ": has no JPEG or PNG file, and pictures cannot be mixed with other data");
    files.insert(files.end(), found.begin(), found.end());
  }
  const std::string name = paths.front().string();
  return detail::within(name, [&] {
    require(model.inputs.size() == 1, "pictures feed a model with one input, and this one has ", model.inputs.size());
    return std::make_unique<picture_data>(name, std::move(files), given, model.values[model.inputs.front()]);
  });
}

}  // namespace cli
