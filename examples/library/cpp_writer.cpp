// Writing models as C++ source.
#include <requant/formats/cpp.ipp>
