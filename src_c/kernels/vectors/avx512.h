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

#define HAS_MASKED_ACCESS /* the first `count` < LANES reals; a load zeroes the other lanes */
INLINE vec load_masked(const real *from, ptrdiff_t count) {
    return X86(maskz_loadu)((1u << count) - 1, from);
}
INLINE void store_masked(real *to, ptrdiff_t count, vec x) {
    X86(mask_storeu)(to, (1u << count) - 1, x);
}

#define HAS_ESTIMATES /* good to 2^-14, where a division or root takes tens of cycles */
INLINE vec estimate_inverse(vec x) { return X86(rcp14)(x); }
INLINE vec estimate_inverse_root(vec x) { return X86(rsqrt14)(x); }

#if REAL_BYTES == 4
/* Each lane of a `pairs` holds two bfloat16 values, the first in its low half. Only a function
 * marked BFLOAT16_TARGET may use what follows, and only if fm_has_fast_bfloat16(). */
#define HAS_BFLOAT16
#define BFLOAT16_TARGET __attribute__((target(TARGET ",avx512bf16")))
typedef vec_bits pairs;

/* Rounds to nearest even. Lane i holds values 2i and 2i + 1 of a and b laid end to end. */
BFLOAT16_TARGET INLINE pairs pair_neighbours(vec a, vec b) {
    return (pairs)_mm512_cvtne2ps_pbh(b, a);
}

/* The same rounding. Lane i holds first[i] and second[i]. */
BFLOAT16_TARGET INLINE pairs pair_lanes(vec first, vec second) {
#define HALVES_OF_LANE(i, offset) ((i) | ((i) + (offset)) << 16)
    const pairs order = {EACH_LANE(HALVES_OF_LANE, LANES)};
    return (pairs)_mm512_permutexvar_epi16((__m512i)order, (__m512i)pair_neighbours(first, second));
}

/* In each lane, sum + a's second * b's second + a's first * b's first, added in that order. */
BFLOAT16_TARGET INLINE vec add_pair_products(pairs a, pairs b, vec sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}
#endif
