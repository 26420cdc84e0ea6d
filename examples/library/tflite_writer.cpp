// Writing .tflite files, and the targets that take them.
#include <requant/formats/tflite/write.ipp>
#include <requant/targets/ethos_u/vela.ipp>
#include <requant/targets/litert/target.ipp>
