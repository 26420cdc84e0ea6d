#include "image_file.hpp"

#include <stb_image.h>
#include <stb_image_resize2.h>

#include <cstdlib>
#include <memory>
#include <string_view>
#include <utility>

#include <requant/files/file.hpp>

#include "words.hpp"

namespace cli {
namespace {

constexpr std::int64_t most_pixels = std::int64_t{1} << 28;

std::size_t checked_bytes(image_size size, int channels) {
  const std::int64_t pixels = std::int64_t{size.height} * size.width;
  require(pixels <= most_pixels, size.height, "x", size.width, " pixels are past the limit of ", most_pixels);
  return static_cast<std::size_t>(pixels * channels);
}

/// An unsigned integer of `size` bytes; 0 if it is not all there.
std::size_t integer_at(std::string_view bytes, std::size_t offset, std::size_t size, bool is_big_endian) {
  if (offset + size > bytes.size()) return 0;
  std::size_t number = 0;
  for (std::size_t i = 0; i < size; ++i) {
    number = number << 8 | static_cast<std::uint8_t>(bytes[offset + (is_big_endian ? i : size - 1 - i)]);
  }
  return number;
}

/// The TIFF structure in a JPEG file's Exif segment, if it has one.
std::string_view exif_of(std::string_view file) {
  constexpr std::string_view signature{"Exif\0\0", 6};
  if (!file.starts_with("\xFF\xD8")) return {};
  for (std::size_t offset = 2; offset + 4 <= file.size() && file[offset] == '\xFF';) {
    const std::size_t length = integer_at(file, offset + 2, 2, true);
    const std::string_view contents = file.substr(offset + 4, length - 2);
    if (file[offset + 1] == '\xE1' && contents.starts_with(signature)) return contents.substr(signature.size());
    offset += 2 + length;
  }
  return {};
}

/// Cameras store the sensor's rows as they are, and note which way up they were held: 1 is upright.
std::size_t orientation_of(std::string_view file) {
  constexpr std::size_t orientation_tag = 0x112;
  constexpr std::size_t entry_size = 12;
  const std::string_view tiff = exif_of(file);
  const auto number = [&](std::size_t offset, std::size_t size) {
    return integer_at(tiff, offset, size, tiff.starts_with("MM"));
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t index = 0; index < number(directory, 2); ++index) {
    const std::size_t entry = directory + 2 + index * entry_size;
    if (number(entry, 2) == orientation_tag) return number(entry + 8, 2);
  }
  return 1;
}

image upright(image stored, std::size_t orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const bool swaps_axes = orientation >= 5;
  const bool reverses_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const auto [height, width] = stored.size;

  image turned{swaps_axes ? image_size{width, height} : stored.size, stored.channels};
  for (int y = 0; y < turned.size.height; ++y) {
    for (int x = 0; x < turned.size.width; ++x) {
      const auto [row, column] = swaps_axes ? std::pair(x, y) : std::pair(y, x);
      const auto* pixel =
          stored.at(reverses_rows ? height - 1 - row : row, reverses_columns ? width - 1 - column : column);
      turned.pixels.insert(turned.pixels.end(), pixel, pixel + stored.channels);
    }
  }
  return turned;
}

/// stb takes the missing end of a BMP file for black.
bool holds_all_rows(std::string_view bitmap, image_size size) {
  constexpr std::size_t oldest_header_size = 12;
  const bool is_oldest = integer_at(bitmap, 14, 4, false) == oldest_header_size;
  const std::size_t pixel_bits = integer_at(bitmap, is_oldest ? 24 : 28, 2, false);
  const std::size_t row_bytes = (static_cast<std::size_t>(size.width) * pixel_bits + 31) / 32 * 4;
  return bitmap.size() >= integer_at(bitmap, 10, 4, false) + row_bytes * static_cast<std::size_t>(size.height);
}

image decode(std::string_view file, int channels) {
  const bool is_bitmap = file.starts_with("BM");
  require(file.starts_with("\xFF\xD8") || file.starts_with("\x89PNG") || is_bitmap,
          "is not a JPEG, PNG or BMP picture");
  require(std::in_range<int>(file.size()), "is past the limit of 2 GB");
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const auto length = static_cast<int>(file.size());

  // The header alone first, so that a picture past the limit is refused before it is decoded.
  image_size size;
  int stored_channels = 0;
  const bool has_header = stbi_info_from_memory(bytes, length, &size.width, &size.height, &stored_channels) != 0;
  require(has_header, "the picture's header is damaged, or of a kind that cannot be read");
  size.height = std::abs(size.height);  // a bitmap that is stored from the top down says so by its sign
  const std::size_t count = checked_bytes(size, channels);
  require(!is_bitmap || holds_all_rows(file, size), "the picture is cut short");
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(bytes, length, &size.width, &size.height, &stored_channels, channels), stbi_image_free);
  if (!pixels) fail("the picture is damaged or cut short (", stbi_failure_reason(), ")");
  return {size, channels, {pixels.get(), pixels.get() + count}};
}

}  // namespace

image read_image(const std::filesystem::path& path, int channels) {
  const requant::mapped_file file(path);
  return within(path.string(), [&] { return upright(decode(file.text(), channels), orientation_of(file.text())); });
}

image resized(image source, image_size size) {
  if (size == source.size) return source;
  image result{size, source.channels, std::vector<std::uint8_t>(checked_bytes(size, source.channels))};
  const void* written = stbir_resize(
      source.pixels.data(), source.size.width, source.size.height, 0, result.pixels.data(), size.width, size.height, 0,
      source.channels == 1 ? STBIR_1CHANNEL : STBIR_RGB, STBIR_TYPE_UINT8, STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE);
  require(written != nullptr, "there is not enough memory to resize the picture");
  return result;
}

}  // namespace cli
