// Debian 12 builds Clang's runtime for WASI with a stack protector, whose two symbols its C library lacks.
#include <cstdint>
#include <cstdlib>

extern "C" {

[[gnu::weak]] std::uintptr_t __stack_chk_guard = 0x595E'9FBD;

[[gnu::weak]] void __stack_chk_fail() { std::abort(); }
}
