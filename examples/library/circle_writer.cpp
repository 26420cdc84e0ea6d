// Writing .circle files, and the target that takes them.
#include <requant/formats/tflite/write_circle.ipp>
#include <requant/targets/circle/target.ipp>
