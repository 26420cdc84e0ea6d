// Writing ONNX files, C++ source and drawings.
#include <requant/formats/cpp.ipp>
#include <requant/formats/dot.ipp>
#include <requant/formats/onnx/write.ipp>
