// Reading numbers with a decimal point, in a program that has chosen another locale.
#pragma once

#include <locale.h>

namespace cli {

/// While one lives, this thread is in the "C" locale.
class plain_locale {
 public:
  plain_locale() : outer_(::uselocale(plain())) {}
  plain_locale(const plain_locale&) = delete;
  plain_locale& operator=(const plain_locale&) = delete;
  ~plain_locale() { ::uselocale(outer_); }

 private:
  static locale_t plain() {
    static const locale_t made = ::newlocale(LC_ALL_MASK, "C", nullptr);
    return made;
  }

  locale_t outer_;
};

}  // namespace cli
