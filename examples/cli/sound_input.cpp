// Decoding sounds for a model's input.
#include <sndfile.h>
#include <cstdio>
#include <string_view>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/files/file.hpp>

#include "file_reader.hpp"
#include "words.hpp"

namespace cli {
namespace {

struct sound {
  requant::tensor samples;  ///< [frames, channels]
  int rate = 0;
};

/// The bytes of a file, as libsndfile's callbacks read them.
struct sound_bytes {
  std::string_view contents;
  sf_count_t position = 0;

  static sf_count_t length(void* self) { return std::ssize(static_cast<sound_bytes*>(self)->contents); }
  static sf_count_t tell(void* self) { return static_cast<sound_bytes*>(self)->position; }

  static sf_count_t seek(sf_count_t offset, int whence, void* self) {
    const sf_count_t origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? tell(self) : length(self);
    if (offset < -origin || offset > SF_COUNT_MAX - origin) return -1;
    return static_cast<sound_bytes*>(self)->position = origin + offset;
  }

  static sf_count_t read(void* target, sf_count_t count, void* self) {
    auto& bytes = *static_cast<sound_bytes*>(self);
    if (count <= 0 || bytes.position >= length(self)) return 0;
    const auto copied = static_cast<sf_count_t>(bytes.contents.copy(static_cast<char*>(target), count, bytes.position));
    bytes.position += copied;
    return copied;
  }
};

sound decode_sound(sound_bytes bytes) {
  SF_VIRTUAL_IO callbacks{sound_bytes::length, sound_bytes::seek, sound_bytes::read, nullptr, sound_bytes::tell};
  SF_INFO format{};
  const std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> decoder(sf_open_virtual(&callbacks, SFM_READ, &format, &bytes),
                                                            sf_close);
  if (!decoder) fail("is not a sound that can be read (", sf_strerror(nullptr), ")");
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

/// From [frames, channels] to [channels, frames].
requant::tensor channel_by_channel(const requant::tensor& samples) {
  const auto frames = static_cast<std::size_t>(samples.extents()[0]);
  const auto channels = static_cast<std::size_t>(samples.extents()[1]);
  requant::tensor planes(requant::dtype::float32, {samples.extents()[1], samples.extents()[0]});
  const std::span<const float> from = samples.values<float>();
  const std::span<float> to = planes.values<float>();
  for (std::size_t frame = 0; frame < frames; ++frame) {
    for (std::size_t channel = 0; channel < channels; ++channel) {
      to[channel * frames + frame] = from[frame * channels + channel];
    }
  }
  return planes;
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
              describe_shape(extents_), " does not take a waveform; compute its features, and save them as .npy");
      channel_axis_ = axis;
    }
  }

  requant::tensor operator()(const std::filesystem::path& path) {
    const requant::mapped_file file(path);
    return within(path.string(), [&] {
      sound decoded = decode_sound({file.text()});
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
    if (channel_axis_ && *channel_axis_ < time_axis_) samples = channel_by_channel(samples);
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
