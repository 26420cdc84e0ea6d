// Writing .tflite files, and the targets that take them.
#include <requant/formats/tflite/write.ipp>
#include <requant/targets/ethos_u/target.ipp>
#include <requant/targets/litert/target.ipp>
