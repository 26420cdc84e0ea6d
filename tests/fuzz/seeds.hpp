// The valid files that fuzzing starts from, in a folder for each target.
#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/layers.hpp>
#include <requant/data/numpy.hpp>
#include <requant/data/numpy/array_file.hpp>
#include <requant/files/output_file.hpp>
#include <requant/formats/tflite/write_circle.hpp>
#include <requant/model_files.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/runtime/rq.hpp>

#include "fuzz/inputs.hpp"
#include "fuzz/samples.hpp"
#include "fuzz/seed_models.hpp"
#include "fuzz/targets.hpp"
#include "support/files_in.hpp"
#include "support/temporary_folder.hpp"

namespace requant::fuzz {

class seed_writer {
 public:
  explicit seed_writer(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void write() {
    for (const graph& model : seed_models()) {
      add_model_and_quantized(model);
    }
    for (const auto& path : requant::test::files_in("tests/formats/onnx/fixtures/operators", ".onnx")) {
      add("onnx", mapped_file(path).text());
      add("rq", as_text(to_rq(load_model(path))));
    }
    for (const char* name : {"qdq.onnx", "qoperator.onnx"}) {
      add("onnx", mapped_file(std::filesystem::path("tests/formats/onnx/fixtures") / name).text());
    }
    for (const char* name : {"float.onnx", "quantized.onnx"}) {
      add("onnx", mapped_file(std::filesystem::path("tests/streaming/fixtures") / name).text());
    }
    add_recorded_files("tflite", "tests/formats/tflite_reading/fixtures/recorded.npz");
    add_recorded_files("circle", "tests/formats/tflite/onert.npz");
    add_circles_own_builtins();
    add_arrays();
    add_recorded_files("pickle", "tests/data/fixtures/pickles.npz");
    add_statistics();
    add_settings();
  }

 private:
  void add(const std::string& target, std::string_view contents) {
    std::filesystem::create_directories(folder_ / target);
    write_file(folder_ / target / detail::text("seed-", count_++), contents);
  }

  /// In each format that can hold it.
  void add_model(const graph& model) {
    add("rq", as_text(to_rq(model)));
    const auto saved = [&](const std::string& name) {
      save_model(model, scratch_ / name);
      return std::string(mapped_file(scratch_ / name).text());
    };
    const auto add_compass = [&] {
      const std::string layers = saved("model.txt");
      add("compass", layers + '\0' + std::string(mapped_file(scratch_ / "model.bin").text()));
    };
    refusals_of({[&] { add("onnx", saved("model.onnx")); }, add_compass});
  }

  void add_model_and_quantized(const graph& model) {
    static constexpr auto schemes = std::to_array({"w8a8", "w4a16", "w4b32a8", "w8a16", "w6a6"});
    static constexpr auto arithmetics = std::to_array(
        {arithmetic_kind::tflite, arithmetic_kind::onnx, arithmetic_kind::tosa, arithmetic_kind::ethos_u});
    sample_list samples({sample_for(model)});
    const auto add_quantized = [&](const char* scheme, arithmetic_kind arithmetic) {
      add_model(quantize(model, samples, with_compass_layers({.scheme = scheme, .arithmetic = arithmetic})).model);
    };
    const std::size_t turn = turns_++;
    add_model(model);
    add_quantized(schemes[turn % schemes.size()], arithmetic_kind::exact);
    refusals_of({[&] { add_quantized("w8a8", arithmetic_kind::compass); },
                 [&] { add_quantized("w8a8", arithmetics[turn % arithmetics.size()]); }});
  }

  void add_recorded_files(const std::string& target, const std::filesystem::path& cases) {
    for (const std::string& name : array_names(cases)) {
      if (name.ends_with("/file")) add(target, as_text(load_array(cases, name).bytes()));
    }
  }

  /// Those that onert lacks.
  void add_circles_own_builtins() {
    test::network net;
    const value_id x = net.add("GroupNormalization", {net.input({3, 1, 2}), net.weights({2})}, {{"num_groups", 2}});
    net.add("GRU", {x, net.weights({1, 6, 2}), net.weights({1, 6, 2})}, {{"linear_before_reset", 1}});
    const value_id last = net.model.nodes.back().outputs.emplace_back(net.model.add_value({.name = "last"}));
    add("circle", as_text(to_circle(net.ending_in({last}), circle_runtime::interpreter)));
  }

  void add_arrays() {
    const std::filesystem::path fixtures = "tests/data/fixtures";
    for (const char* name : {"layouts.npz", "compressed.npz"}) {
      add("npz", mapped_file(fixtures / name).text());
    }
    const auto layouts = std::make_shared<const detail::input_file>(fixtures / "layouts.npz");
    for (const detail::zip::member& entry : detail::zip::read_members(*layouts)) {
      std::vector<std::byte> array(entry.size);
      detail::open_member(layouts, entry)->read(0, array);
      add("npy", as_text(array));
    }
    add("npy", as_text(load_array(fixtures / "pickles.npz", "ragged/file").bytes()));
    array_writer wide_fields(scratch_ / "arrays.npz", {"x"}, 1);
    wide_fields.append(std::vector{weights({2, 3})});
    wide_fields.commit();
    add("npz", mapped_file(scratch_ / "arrays.npz").text());
  }

  void add_statistics() {
    for (const std::size_t count : {1, 3}) {
      sample_list samples = test::network().samples(count, {2, 4});
      save_statistics(calibrate(calibrated_model(), samples, {.kept_samples = count}), scratch_ / "statistics");
      add("statistics", mapped_file(scratch_ / "statistics").text());
    }
  }

  void add_settings() {
    for (const char* words :
         {"8&<[(0,3),(9,9)]:16><[Convolution,Sigmoid]:4>", R"(8&<{(?!head)block_\d+/(Conv|[a-z]{2,4}).*$}:6>)",
          "[Common]\n# a comment\nweight_bits = 8 & <[(1,2)]:4>\n  <{b.*}:6>\ndump: True\n", "*Conv?*=w4b32a16",
          "Conv=float", "w4b32a8", "fp8", "percentile:99.9", "3std", "equalise,gptq[0.01,2]{conv*}&best", "top5",
          "psnr(255)", "coco-map(yolov8, 0.001, 0.7)", "voc-map(yolov4(NCHW,logits,[8,9,20,30]),0.2,0.5,100,all)"}) {
      add("scoping", words);
    }
  }

  std::filesystem::path folder_;
  test::temporary_folder scratch_;
  std::size_t count_ = 0;
  std::size_t turns_ = 0;
};

}  // namespace requant::fuzz
