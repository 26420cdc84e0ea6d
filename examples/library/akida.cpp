// Writing ONNX for Akida, and its target.
#include <requant/formats/akida/write.ipp>
#include <requant/targets/akida/target.ipp>
