// Reading .tflite files.
#include <requant/formats/tflite/schema.hpp>
