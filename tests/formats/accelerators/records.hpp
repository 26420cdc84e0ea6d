// The records that record_tosa.py and record_akida.py keep of what the owners' tools made of written files.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/core/crc32.hpp>
#include <requant/data/numpy/array_file.hpp>
#include <requant/files/output_file.hpp>
#include <requant/for_target.hpp>
#include <requant/model_files.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/runtime/rq.hpp>

#include "support/networks.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::formats_accelerators_tests {

/// The slices of `stacked` along its first axis.
inline std::vector<tensor> unstacked(const tensor& stacked) {
  const shape extents(stacked.extents().begin() + 1, stacked.extents().end());
  std::vector slices(static_cast<std::size_t>(stacked.extents().front()), tensor(stacked.type(), extents));
  std::span<const std::byte> rest = stacked.bytes();
  for (tensor& slice : slices) {
    std::ranges::copy(rest.first(slice.bytes().size()), slice.bytes().begin());
    rest = rest.subspan(slice.bytes().size());
  }
  return slices;
}

inline graph model_in(std::span<const std::byte> file, const std::string& extension) {
  const temporary_folder folder;
  write_file(folder / ("model" + extension), file);
  return load_model(folder / ("model" + extension));
}

struct record {
  std::string name;  ///< of the case, then its scheme and any other options
  graph source;      ///< the float model
  graph lowered;
  std::uint32_t crc;  ///< of the file that was written from `lowered`, and gave `results`
  std::vector<tensor> samples;
  std::vector<tensor> results;

  std::string scheme() const { return name.ends_with("w8a16") ? "w8a16" : "w8a8"; }

  /// Samples like the recorded ones. Bytes take all their values.
  sample_list calibration() const {
    const tensor& like = samples.front();
    network source_of_noise;
    std::vector<std::vector<tensor>> all(16);
    for (std::vector<tensor>& sample : all) {
      const double low = like.type() == dtype::float32 ? -2 : like.type() == dtype::int8 ? -128 : 0;
      const tensor reals = source_of_noise.noise(like.extents(), low, like.type() == dtype::float32 ? 3 : low + 255);
      sample.push_back(detail::converted(reals, like.type()));
    }
    return sample_list(std::move(all));
  }
};

/// Each record is five arrays, in the order of the members.
inline std::vector<record> records_in(const std::string& file_name) {
  const detail::array_file archive("tests/formats/accelerators/" + file_name);
  std::vector<record> records;
  for (std::size_t first = 0; first < archive.names().size(); first += 5) {
    const auto array = [&](std::size_t index) { return archive.open(first + index).whole(); };
    const std::string& key = archive.names()[first];
    records.push_back({key.substr(0, key.rfind('.')),
                       model_in(array(0).bytes(), key.starts_with("stream") ? ".rq" : ".onnx"),
                       from_rq(array(1).bytes()), static_cast<std::uint32_t>(array(2).values<std::int64_t>().front()),
                       unstacked(array(3)), unstacked(array(4))});
  }
  REQUIRE(records.size() > 30);
  return records;
}

inline quantize_result quantized_for(std::string_view target, const graph& model, data_source& samples,
                                     std::string scheme = "w8a8") {
  return quantize(model, samples, for_target(target, {.scheme = std::move(scheme)}));
}

}  // namespace requant::test::formats_accelerators_tests
