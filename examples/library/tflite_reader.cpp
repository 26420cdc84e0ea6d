// Reading .tflite and .circle files.
#include <requant/formats/tflite/read.ipp>
