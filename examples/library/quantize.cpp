// The quantizer.
#include <requant/quantize/calibrate/calibrator.ipp>
#include <requant/quantize/calibrate/methods.ipp>
#include <requant/quantize/calibrate/shards.ipp>
#include <requant/quantize/convert/fold_qdq.ipp>
#include <requant/quantize/layer_settings.ipp>
#include <requant/quantize/quantize.ipp>
