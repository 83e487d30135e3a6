/* A thread's floating-point mode, and the hint for spinning.
 *
 * Our mode rounds to nearest, traps nothing and flushes subnormals to zero: L2 drives unused
 * weights into that range, where arithmetic is many times slower. */
#ifndef FASTMLP_CPU_H
#define FASTMLP_CPU_H

#include <stdint.h>

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>

#define OUR_FLOAT_MODE 0x9FC0 /* MXCSR: flush to zero, denormals are zero, all traps masked */
static inline uint64_t float_mode(void) { return _mm_getcsr(); }
static inline void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
static inline void cpu_relax(void) { _mm_pause(); }

#elif defined(__aarch64__)

#define OUR_FLOAT_MODE (1 << 24) /* FPCR: flush to zero */
static inline uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
static inline void cpu_relax(void) { __asm__ volatile("yield"); }

#else

#define OUR_FLOAT_MODE 0
static inline uint64_t float_mode(void) { return 0; }
static inline void set_float_mode(uint64_t mode) { (void)mode; }
static inline void cpu_relax(void) {}

#endif
#endif
