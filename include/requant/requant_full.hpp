// The whole library: all of requant.hpp, and model and data files, passes, quantizing and evaluation. Also needs
// protozero, Eigen and nlohmann/json. To read compressed .npz files, define REQUANT_WITH_ZLIB and link zlib.
#pragma once

#include <requant/analysis/summary.hpp>
#include <requant/compass/ir.hpp>
#include <requant/compass/job.hpp>
#include <requant/compass/layers.hpp>
#include <requant/compass/refinements.hpp>
#include <requant/compass/zhouyi/target.hpp>
#include <requant/data/data_files.hpp>
#include <requant/data/numpy.hpp>
#include <requant/data/sample_writer.hpp>
#include <requant/data/tensor_files.hpp>
#include <requant/evaluate/clipping.hpp>
#include <requant/evaluate/evaluate.hpp>
#include <requant/evaluate/feedback.hpp>
#include <requant/evaluate/report.hpp>
#include <requant/files/protected_inputs.hpp>
#include <requant/for_target.hpp>
#include <requant/formats/cpp.hpp>
#include <requant/formats/dot.hpp>
#include <requant/formats/onnx.hpp>
#include <requant/model_files.hpp>
#include <requant/passes/batch.hpp>
#include <requant/passes/boundary.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/passes/pass_manager.hpp>
#include <requant/passes/streaming.hpp>
#include <requant/quantize/calibrate/calibrator.hpp>
#include <requant/quantize/calibrate/methods.hpp>
#include <requant/quantize/calibrate/shards.hpp>
#include <requant/quantize/finetune.hpp>
#include <requant/quantize/layer_settings.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/quantize/refinements.hpp>
#include <requant/requant.hpp>
#include <requant/targets/lower.hpp>
