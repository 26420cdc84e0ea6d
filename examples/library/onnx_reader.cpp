// Reading ONNX files.
#include <requant/formats/onnx/read.ipp>
