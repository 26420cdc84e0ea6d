# Building for, and running on, an emulated Cortex-M4 or M55. To be sourced.
# shellcheck shell=bash
cortex_m_packages=(gcc-arm-none-eabi libstdc++-arm-none-eabi-newlib qemu-system-arm)

# use_board m4|m55 sets `compiler`, `link_flags`, `clock_hertz` and `emulator`, whose last argument is the program.
use_board() {
  local machine
  case $1 in
    m4) compiler=(-mcpu=cortex-m4) machine=mps2-an386 clock_hertz=25000000 ;;
    m55) compiler=(-mcpu=cortex-m55 -mfloat-abi=hard) machine=mps3-an547 clock_hertz=32000000 ;;
  esac
  compiler=(arm-none-eabi-g++ "${compiler[@]}" -mthumb -Wno-psabi)
  link_flags=(-x c "$(dirname "${BASH_SOURCE[0]}")/start.c" --specs=rdimon.specs
    "-Wl,--gc-sections,--undefined=vectors,--section-start=.vectors=0,-Ttext-segment=0x21000000")
  emulator=(qemu-system-arm -M "$machine" -display none -monitor none -serial none -icount shift=0 -semihosting -kernel)
}
