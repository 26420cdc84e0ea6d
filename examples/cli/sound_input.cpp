// Decoding sounds for a model's input.
#include <sndfile.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/data/model_inputs.hpp>
#include <requant/files/file.hpp>

#include "file_reader.hpp"

namespace cli {
namespace {

namespace detail = requant::detail;
using detail::require;

struct sound {
  requant::tensor samples;  ///< [frames, channels]
  int rate = 0;
};

sound decode_sound(const detail::input_file& file) {
  SF_INFO format{};
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> decoder(sf_open_fd(file.number(), SFM_READ, &format, SF_FALSE),
                                                            sf_close);
  if (!decoder) detail::fail("is not a sound that can be read (", sf_strerror(nullptr), ")");
  require(format.frames > 0, "the sound is empty");
  sound decoded{{requant::dtype::float32, {format.frames, format.channels}}, format.samplerate};
  const sf_count_t frames = sf_readf_float(decoder.get(), decoded.samples.values<float>().data(), format.frames);
  require(frames == format.frames, "the sound is damaged or cut short");
  return decoded;
}

requant::tensor mean_of_channels(const requant::tensor& samples) {
  const auto channels = static_cast<std::size_t>(samples.extents()[1]);
  requant::tensor mixed(requant::dtype::float32, {samples.extents()[0], 1});
  std::span<const float> rest = samples.values<float>();
  for (float& mean : mixed.values<float>()) {
    mean = std::reduce(rest.begin(), rest.begin() + std::ssize(rest.first(channels))) / static_cast<float>(channels);
    rest = rest.subspan(channels);
  }
  return mixed;
}

/// What the shape of the model's input says about sounds. Time is its last symbolic axis, unless that is a batch before
/// a longer axis; else its longest. One other axis may count channels.
class sound_input {
 public:
  explicit sound_input(const requant::value& input) : extents_(input.extents.value_or(requant::shape{1, -1})) {
    require(!extents_.empty(), "input '", input.name, "' has no axis for time");
    time_axis_ = static_cast<std::size_t>(std::ranges::max_element(extents_) - extents_.begin());
    for (std::size_t axis = 0; axis < extents_.size(); ++axis) {
      const bool is_batch = axis == 0 && std::ranges::max(extents_) > most_channels;
      if (extents_[axis] == requant::dynamic_extent && !is_batch) time_axis_ = axis;
    }
    for (std::size_t axis = 0; axis < extents_.size(); ++axis) {
      if (axis == time_axis_ || extents_[axis] <= 1) continue;
      require(!channel_axis_ && extents_[axis] <= most_channels, "input '", input.name, "' of shape ",
              detail::describe_extents(extents_),
              " does not take a waveform; compute its features, and save them as .npy");
      channel_axis_ = axis;
    }
  }

  requant::tensor operator()(const std::filesystem::path& path) {
    const detail::input_file file(path);
    return detail::within(path.string(), [&] {
      sound decoded = decode_sound(file);
      require(rate_.value_or(decoded.rate) == decoded.rate, "has ", decoded.rate,
              " samples a second, and the sounds before it ", rate_.value_or(0));
      rate_ = decoded.rate;
      return laid_out(channel_axis_ ? std::move(decoded.samples) : mean_of_channels(decoded.samples));
    });
  }

 private:
  static constexpr std::int64_t most_channels = 8;

  requant::tensor laid_out(requant::tensor samples) const {
    requant::shape extents(extents_.size(), 1);
    extents[time_axis_] = samples.extents()[0];
    if (channel_axis_) extents[*channel_axis_] = samples.extents()[1];
    if (channel_axis_ && *channel_axis_ < time_axis_) samples = detail::transposed(samples, {1, 0});
    samples.reshape(extents);
    return samples;
  }

  requant::shape extents_;
  std::size_t time_axis_ = 0;
  std::optional<std::size_t> channel_axis_;
  std::optional<int> rate_;
};

}  // namespace

file_reader sound_reader(const requant::value& input) { return sound_input(input); }

}  // namespace cli
