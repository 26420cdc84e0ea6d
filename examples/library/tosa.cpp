// Writing .tosa files, and their target.
#include <requant/formats/tosa/write.ipp>
#include <requant/targets/tosa/target.ipp>
