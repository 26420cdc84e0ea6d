// Decoding and resizing one picture.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <vector>

namespace cli {

struct image_size {
  int height = 0;
  int width = 0;

  bool operator==(const image_size&) const = default;
};

struct image {
  image_size size;
  int channels = 0;
  std::vector<std::uint8_t> pixels{};  ///< [height, width, channels]

  const std::uint8_t* at(int row, int column) const {
    return &pixels[(static_cast<std::size_t>(row) * size.width + column) * channels];
  }
};

/// A JPEG, PNG or BMP file as 8-bit grey (1 channel) or RGB (3), turned upright as its Exif data asks. Alpha is
/// dropped.
image read_image(const std::filesystem::path& path, int channels);

/// Bilinear, and antialiased when shrinking, as Pillow's and torchvision's are.
image resized(image source, image_size size);

}  // namespace cli
