#ifdef __wasi__
#include <fstream>
#include <sstream>

#ifdef _LIBCPP_HAS_NO_FILESYSTEM
// doctest names this for its option `--out`, and Debian's C++ library for WASI only declares it.
template <>
class std::basic_fstream<char> : public std::stringstream {
 public:
  void open(const char*, openmode) { setstate(failbit); }
  bool is_open() const { return false; }
  void close() {}
};
#endif
#endif

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>
