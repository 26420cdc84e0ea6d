// Calibration.
#include <requant/quantize/calibrate/calibration.ipp>
#include <requant/quantize/calibrate/calibrator.ipp>
#include <requant/quantize/calibrate/methods.ipp>
#include <requant/quantize/calibrate/shards.ipp>
#include <requant/quantize/judge/judge.ipp>
#include <requant/quantize/layer_settings.ipp>
