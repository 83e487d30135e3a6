/* SSE2, which every x86-64 CPU has. */
#define FM_ISA_SSE2
#define VECTOR_BYTES 16
#define TARGET "sse2"
#define X86(name) BY_DTYPE(_mm_##name##_ps, _mm_##name##_pd)
#include "x86.h"

INLINE vec fmadd(vec a, vec b, vec c) { return a * b + c; }
INLINE uint64_t nonzero_lanes(vec x) { return (unsigned)X86(movemask)((vec)(x != (vec){0})); }
