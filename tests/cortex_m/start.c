/* Starts a program on an emulated board. newlib's own start-up does the rest, and gives it the host's files. */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

void _start(void);

static void reset(void) {
  *(volatile uint32_t*)0xE000ED88 |= 0xFU << 20; /* CPACR: floating point and Helium may be used */
  __asm volatile("dsb; isb");
  _start();
}

/* newlib's own takes the stack to lie above the program, which it does not on every board. */
void* _sbrk(ptrdiff_t bytes) {
  static _Alignas(8) char heap[1 << 19];
  static ptrdiff_t used;
  if (used + bytes > (ptrdiff_t)sizeof heap) return (void*)-1;
  used += bytes;
  return heap + used - bytes;
}

static uint64_t first_stack[32];

/* The stack, the reset, and five kinds of fault. */
__attribute__((section(".vectors"))) void* const vectors[] = {first_stack + 32, reset, abort, abort, abort, abort, abort};
