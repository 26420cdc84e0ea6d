// Reading .tflite files.
#include <requant/formats/tflite/read.ipp>
