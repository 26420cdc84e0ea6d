// Writing ONNX files and drawings.
#include <requant/formats/dot.ipp>
#include <requant/formats/onnx/write.ipp>
