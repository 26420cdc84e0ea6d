// Compass's data set plug-ins, by name.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>

#include <requant/compass/job/datasets/arrays.hpp>
#include <requant/compass/job/datasets/driving.hpp>
#include <requant/compass/job/datasets/picture_labels.hpp>
#include <requant/compass/job/datasets/sequences.hpp>
#include <requant/evaluate/metrics/arguments.hpp>

namespace requant::detail::cfg {

/// Adds data sets that read a file, and take no arguments.
REQUANT_LAZY void add_datasets(dataset_catalogue& known, std::initializer_list<const char*> names, const char* summary,
                               const std::function<dataset(const dataset_request&)>& open) {
  for (const char* name : names) {
    known.add(name, summary, [open](const dataset_request& request) {
      spelling::with_defaults(request.arguments, {});
      require(!request.data.empty(), "needs a file of samples");
      return open(request);
    });
  }
}

REQUANT_LAZY void add_arrays(dataset_catalogue& known, std::initializer_list<const char*> names, const char* summary,
                             const sample_change& change = {}, label_reader read_labels = array_labels<>) {
  add_datasets(known, names, summary,
               [=](const dataset_request& request) { return open_arrays(request, change, read_labels); });
}

REQUANT_LAZY void add_general_datasets(dataset_catalogue& known) {
  add_arrays(known,
             {"NumpyDataset", "NumpyWithDimDataset", "NumpyMultiInputDataset", "TensorFromNumpyMultiInputDataset",
              "NumpyZippedDataset", "OpTestNumpyZippedDataset", "cgtdnnDataset", "StableDiffusionUNetDataset"},
             "an array, a .npz file or dictionary with one for each input (by name, or else in order), or a folder");
  add_arrays(known, {"GeneralDictDataset"}, "a dictionary of arrays for each sample", without_leading_ones<>);
  add_datasets(known, {"NumpyMultiInputWithoutBatchDimDataset"}, "one sample: each array is a whole input",
               [](dataset_request request) {
                 request.data_axis = request.label_axis = std::nullopt;
                 return open_arrays(request);
               });
  add_datasets(known, {"MTCNNDataset"}, "an array, or folders with a file for each sample and label",
               open_file_pairs<>);
  add_datasets(known, {"NumpyMultiInputDatasetllm"}, "a list of the stems of .npz files", open_listed_files<>);
  known.add("RandomDataset", "(COUNT): standard normal samples, 1 by default, and no labels",
            [](const dataset_request& request) {
              require(request.data.empty(), "reads no file, but ", request.data.string(), " is given");
              const std::string count = spelling::with_defaults(request.arguments, {"1"})[0];
              return dataset{random_samples(request.model, count_from(count, 1))};
            });
}

REQUANT_LAZY void add_picture_datasets(dataset_catalogue& known) {
  const picture_changes to_nchw{.moves_channels_first = true};
  add_arrays(known, {"NumpyNHWC2NCHWDataset", "NumpyMIMONCHWDataset"}, "pictures, from NHWC to NCHW", to_nchw);
  add_arrays(known, {"NumpyNCHW2NHWCDataset"}, "pictures, from NCHW to NHWC",
             picture_changes{.moves_channels_last = true});
  add_arrays(known, {"NUMPYNHWCRGB2BGR"}, "NHWC pictures, from RGB to BGR", picture_changes{.reverses_colours = true});
  add_arrays(known, {"NumpyNHWCRGB2NCBGRHWDataset"}, "pictures, from RGB to BGR and from NHWC to NCHW",
             picture_changes{.reverses_colours = true, .moves_channels_first = true});
  add_arrays(known, {"VOCNHWCDataset", "CocoDataset"}, "pictures and boxes", {}, box_labels<>);
  add_arrays(known, {"VOCNCHWDataset"}, "pictures, from NHWC to NCHW, and boxes", to_nchw, box_labels<>);
  add_arrays(known, {"FasterrcnnVocDataset"}, "NCHW pictures, from RGB to BGR, with their size, and boxes",
             with_picture_size<>, box_labels<>);
  add_arrays(known, {"widerfaceDataset"}, "pictures, from NHWC to NCHW, and faces", to_nchw, face_labels<>);
  add_arrays(known, {"SphereFaceLFWDataset"}, "pictures, four for each pair of faces", {}, pair_labels<>);
  add_arrays(known, {"CocokpDataset"}, "pictures and COCO's keypoints", {}, person_labels<>);
  add_arrays(known, {"MpiiDataset"}, "pictures and MPII's joints", {}, joint_labels<>);
  add_arrays(known, {"tusimpleDataset"}, "pictures and lanes", {}, lane_labels<>);
  add_datasets(known, {"BevFormerDataset"}, "drives, with the cells that each camera sees",
               [](const dataset_request& request) { return driving::open(request, false); });
  add_datasets(known, {"BevFormerStaticDataset"}, "drives, with all cells for each camera",
               [](const dataset_request& request) { return driving::open(request, true); });
}

REQUANT_LAZY void add_sequence_datasets(dataset_catalogue& known) {
  add_arrays(known, {"AiShellDataset"}, "speech of 390 frames, and its length", padded_speech{390, 390},
             labels_with_length<>);
  add_arrays(known, {"BaseLibriSpeechDataset", "LibriSpeechDataset", "LibriSpeechNCHWDataset"},
             "speech of 385 frames, and its length in 97ths", padded_speech{385, 97}, labels_with_length<>);
  add_arrays(known, {"RNNTLibriSpeechDataset"}, "speech of 249 frames", padded_speech{249}, labels_with_length<>);
  add_datasets(known, {"IWSLTDataset"}, "sentences, and their translations", open_translations<>);
  add_datasets(known, {"LLama2Dataset"}, "text, with the caches that the float model leaves", open_cached_text<>);
}

}  // namespace requant::detail::cfg
