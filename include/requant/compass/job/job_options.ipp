// The data sets and metrics that a job knows by default, and those that it refuses by name.
#pragma once

#include <initializer_list>

#include <requant/compass/job/datasets.hpp>
#include <requant/compass/job/job_options.hpp>
#include <requant/compass/job/metrics.hpp>

namespace requant::detail::cfg {

/// Adds names that are known, so that a configuration which uses one is told why it cannot work.
template <class Result, class Argument>
void refuse(catalogue<std::function<Result(Argument)>>& known, std::initializer_list<const char*> names,
            const std::string& advice) {
  for (const char* name : names) {
    known.add(name, "not supported: " + advice, [advice](Argument) -> Result { fail("not supported: ", advice); });
  }
}

REQUANT_API dataset_catalogue builtin_datasets() {
  dataset_catalogue known;
  const auto add = [&](std::initializer_list<const char*> names, const char* summary, picture_changes changes) {
    for (const char* name : names) {
      known.add(name, summary, [changes](const dataset_request& request) { return open_arrays(request, changes); });
    }
  };
  add({"NumpyDataset", "NumpyWithDimDataset", "NumpyMultiInputDataset", "TensorFromNumpyMultiInputDataset",
       "NumpyZippedDataset", "OpTestNumpyZippedDataset", "VOCNHWCDataset", "CocoDataset"},
      "a .npy file, a .npz file with an array for each input (by name, or else in order), or a folder of them", {});
  add({"NumpyNHWC2NCHWDataset", "NumpyMIMONCHWDataset", "VOCNCHWDataset"}, "pictures, from NHWC to NCHW",
      {.moves_channels_first = true});
  add({"NumpyNCHW2NHWCDataset"}, "pictures, from NCHW to NHWC", {.moves_channels_last = true});
  add({"NUMPYNHWCRGB2BGR"}, "NHWC pictures, from RGB to BGR", {.reverses_colours = true});
  add({"NumpyNHWCRGB2NCBGRHWDataset"}, "pictures, from RGB to BGR and from NHWC to NCHW",
      {.reverses_colours = true, .moves_channels_first = true});
  known.add("NumpyMultiInputWithoutBatchDimDataset", "one sample: each array is a whole input",
            [](dataset_request request) {
              request.data_axis = request.label_axis = std::nullopt;
              return open_arrays(request, {});
            });
  known.add("RandomDataset", "(COUNT): standard normal samples, 1 by default, and no labels",
            [](const dataset_request& request) {
              require(request.data.empty(), "reads no file, but ", request.data.string(), " is given");
              const std::string count = spelling::with_defaults(request.arguments, {"1"})[0];
              return dataset{random_samples(request.model, count_from(count, 1))};
            });

  refuse(known, {"GeneralDictDataset", "NumpyMultiInputDatasetllm"},
         "its files are pickles; save a folder of .npz files whose arrays have the inputs' names, for NumpyDataset");
  refuse(known,
         {"FasterrcnnVocDataset", "CocokpDataset", "widerfaceDataset", "MTCNNDataset", "SphereFaceLFWDataset",
          "MpiiDataset", "tusimpleDataset", "BevFormerDataset", "BevFormerStaticDataset", "AiShellDataset",
          "BaseLibriSpeechDataset", "LibriSpeechDataset", "LibriSpeechNCHWDataset", "RNNTLibriSpeechDataset",
          "cgtdnnDataset", "IWSLTDataset", "LLama2Dataset", "StableDiffusionUNetDataset"},
         "it prepares one model's data in Python; save what it yields with numpy.savez, for NumpyDataset");
  return known;
}

REQUANT_API metric_catalogue builtin_compass_metrics() {
  metric_catalogue known = builtin_metrics();
  add_classification_plugins(known);
  add_likeness_plugins(known);
  add_detection_plugins(known);
  add_sequence_plugins(known);
  refuse(known, {"mIoUDilation8Metric", "mIoUpointnetMetric", "mIoUwithresizeMetric"},
         "it resamples one model's output; use miou, with labels of the output's size");
  refuse(known, {"MobileDetSSDmAPMetric",   "FcosmAPMetric",
                 "CenterNetMetric",         "FasterRcnnCaffemAPMetric",
                 "FasterRcnnTFmAPMetric",   "FasterRcnnTorchmAPMetric",
                 "MaskRcnnCOCOmAPMetric",   "MaskRcnnTorchmAPMetric",
                 "RetinenateOnnxmAPMetric", "retinanetmAP",
                 "efficientdetmAP",         "BEVFormerMetric",
                 "DetrmAPMetric",           "YOLOV1tinyVOCmAPMetric",
                 "YOLOV3TfmAPMetric",       "YOLOV4OnnxmAPMetric",
                 "YOLOV4torchmAPMetric",    "YOLOV4tflitemAPMetric",
                 "YOLOV5tflitemAPMetric",   "faceboxMetric",
                 "CenterFaceMetric",        "lightfaceMetric",
                 "RetinafaceboxMetric",     "WiderFaceMetric"},
         "it decodes one model's output in Python; use voc-map or coco-map with one of their decoders");
  refuse(known, {"SphereFaceMetric", "cocokpMetric", "LanenetMetric", "OcrMetric"},
         "it needs one data set's Python code; use pair-accuracy, pckh or wer, or add a metric in C++");
  return known;
}

}  // namespace requant::detail::cfg
