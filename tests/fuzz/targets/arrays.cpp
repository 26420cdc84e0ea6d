// NumPy's formats.
#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <requant/data/data_files.hpp>
#include <requant/data/label_file.hpp>
#include <requant/data/numpy.hpp>
#include <requant/data/numpy/array_file.hpp>

#include "fuzz/inputs.hpp"

namespace requant::fuzz {
namespace {

/// Reads backwards too, which starts a compressed array again.
void read_samples(const std::filesystem::path& path, const std::string& name, dtype type) {
  graph model;
  model.add_input(name, type, std::nullopt);
  data_files data(model, path);
  for (const std::size_t index : {std::size_t{0}, data.size() - 1, data.size() / 2}) {
    data.sample(index);
  }
}

void read_arrays(const std::filesystem::path& path) {
  const std::string name = detail::array_file(path).names().back();
  try_each({[&] { load_array(path, name); }, [&] { read_samples(path, name, dtype::float32); },
            [&] { read_samples(path, name, dtype::int8); }});
}

/// With the checksum of the last member made to fit its contents.
std::string resealed_archive(input bytes) {
  const auto file = std::make_shared<const detail::input_file>(as_file(bytes));
  const std::vector<detail::zip::member> members = detail::zip::read_members(*file);
  detail::require(!members.empty(), "the archive is empty");
  const auto source = detail::unchecked_member(file, members.back());
  tensor contents(dtype::uint8, {static_cast<std::int64_t>(source->size())});
  source->read(0, contents.bytes());

  constexpr std::size_t checksum_offset = 16;
  std::string archive(as_text(bytes));
  const std::string checksum = detail::zip::fields(detail::crc32_of(contents.bytes()));
  const std::size_t place = archive.rfind(detail::zip::central_signature) + checksum_offset;
  return place < archive.size() ? archive.replace(place, checksum.size(), checksum) : archive;
}

}  // namespace

void npy(input bytes) { read_arrays(as_file(bytes)); }

/// Every array of the file, whole and by sample, and as labels.
void pickle(input bytes) {
  const std::filesystem::path path = as_file(bytes);
  const detail::array_file file(path, detail::strings::as_bytes);
  const auto read_labels = [&] {
    const sample_labels labels = load_labels(path, graph{}, 2, true);
    if (labels.by_sample) labels.by_sample->sample(labels.by_sample->size() - 1);
  };
  for (std::size_t index = 0; index < std::min<std::size_t>(file.names().size(), 8); ++index) {
    refusals_of({[&] { file.open(index).whole(); }, [&] { file.open(index).sample(0); }});
  }
  refusals_of({read_labels, [&] { read_arrays(path); }});
}

void npz(input bytes) {
  const auto read_resealed = [&] {
    const std::string archive = resealed_archive(bytes);
    read_arrays(as_file(std::as_bytes(std::span(archive))));
  };
  try_each({[&] { read_arrays(as_file(bytes)); }, read_resealed});
}

}  // namespace requant::fuzz
