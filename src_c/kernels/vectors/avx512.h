/* AVX-512, as Skylake servers and Zen 4 have it. */
#define FM_ISA_AVX512
#define VECTOR_BYTES 64
#define TARGET "avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,bmi"
#define X86(name) BY_DTYPE(_mm512_##name##_ps, _mm512_##name##_pd)
#include "x86.h"

INLINE vec fmadd(vec a, vec b, vec c) { return X86(fmadd)(a, b, c); }
INLINE uint64_t nonzero_lanes(vec x) {
    return BY_DTYPE(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(x, (vec){0}, _CMP_NEQ_UQ);
}

#define HAS_ESTIMATES /* good to 2^-14, where a division or root takes tens of cycles */
INLINE vec estimate_inverse(vec x) { return X86(rcp14)(x); }
INLINE vec estimate_inverse_root(vec x) { return X86(rsqrt14)(x); }
