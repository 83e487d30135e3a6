/* AVX2 with fused multiply-adds. */
#define FM_ISA_AVX2
#define VECTOR_BYTES 32
#define TARGET "avx2,fma,bmi"
#define X86(name) BY_DTYPE(_mm256_##name##_ps, _mm256_##name##_pd)
#include "x86.h"

INLINE vec fmadd(vec a, vec b, vec c) { return X86(fmadd)(a, b, c); }
INLINE uint64_t nonzero_lanes(vec x) { return (unsigned)X86(movemask)((vec)(x != (vec){0})); }

/* A full tile takes all 16 registers, so Clang spills a sum if it starts a row early. */
#ifdef __clang__
#define FINISH_HERE(x) __asm__ volatile("" : "+x"(x))
#endif
