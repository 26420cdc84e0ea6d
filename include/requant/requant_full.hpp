// The whole library: all of requant.hpp, and model and data files, passes, quantizing and evaluation. Also needs
// protozero, Eigen and nlohmann/json. To read compressed .npz files, define REQUANT_WITH_ZLIB and link zlib.
#pragma once

#include <requant/calibrate/calibrator.hpp>
#include <requant/calibrate/methods.hpp>
#include <requant/io/compass.hpp>
#include <requant/io/cpp.hpp>
#include <requant/io/data_files.hpp>
#include <requant/io/dot.hpp>
#include <requant/io/numpy.hpp>
#include <requant/io/onnx.hpp>
#include <requant/io/protected_inputs.hpp>
#include <requant/io/sample_writer.hpp>
#include <requant/io/tensor_files.hpp>
#include <requant/passes/batch.hpp>
#include <requant/passes/boundary.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/passes/pass_manager.hpp>
#include <requant/passes/streaming.hpp>
#include <requant/pipeline/clipping.hpp>
#include <requant/pipeline/compass_job.hpp>
#include <requant/pipeline/evaluate.hpp>
#include <requant/pipeline/feedback.hpp>
#include <requant/pipeline/finetune.hpp>
#include <requant/pipeline/layer_settings.hpp>
#include <requant/pipeline/lower.hpp>
#include <requant/pipeline/model_files.hpp>
#include <requant/pipeline/quantize.hpp>
#include <requant/pipeline/refinements.hpp>
#include <requant/pipeline/report.hpp>
#include <requant/pipeline/shards.hpp>
#include <requant/pipeline/summary.hpp>
#include <requant/pipeline/targets.hpp>
#include <requant/pipeline/zhouyi.hpp>
#include <requant/requant.hpp>
