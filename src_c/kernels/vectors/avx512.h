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

/* GCC would rather load a vector for each use, which is slow if it straddles two cache lines. */
#define LOAD_ONCE(x) __asm__("" : "+v"(x))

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
/* Each lane of a `pairs` holds two bfloat16 values, the first in its high half. Only a function
 * marked BFLOAT16_TARGET may use what follows, and only if fm_has_fast_bfloat16(). */
#define BFLOAT16_FEATURES TARGET ",avx512bf16,avx512vbmi2,popcnt"
#define BFLOAT16_TARGET __attribute__((target(BFLOAT16_FEATURES)))
typedef vec_bits pairs;

/* Rounds a and b to nearest even and lays them end to end. Lane i then picks its pair of them by
 * the two halves of places[i]. */
#define PLACES(first, second) ((first) << 16 | (second))
#define NEIGHBOURS(i, x) PLACES(2 * (i), 2 * (i) + 1)
BFLOAT16_TARGET INLINE pairs round_and_pair(vec a, vec b, pairs places) {
    return (pairs)_mm512_permutexvar_epi16((__m512i)places, (__m512i)_mm512_cvtne2ps_pbh(b, a));
}

/* A `pairs` can also hold two vectors of one row. Value `half` of lane i is then this column, an
 * order that the interleaving in pair_rows undoes. */
#define COLUMN_IN(i, half) ((i) / 2 % 2 * LANES + (i) / 4 * 4 + (i) % 2 * 2 + 1 - (half))

/* From two such rows, lane i gets column i of their first vector, or of their second. */
BFLOAT16_TARGET INLINE pairs pair_rows(pairs first, pairs second, const int vector) {
    LOAD_ONCE(first);
    LOAD_ONCE(second);
    return (pairs)(vector ? _mm512_unpackhi_epi16((__m512i)second, (__m512i)first)
                          : _mm512_unpacklo_epi16((__m512i)second, (__m512i)first));
}

/* Moves the non-zeros among the values of two vectors to the front, in place and in order, with
 * zeros behind them. Only the places in `wanted` count. Returns a bit for each that held one. */
BFLOAT16_TARGET INLINE uint64_t squeeze_pairs(real *two, uint64_t wanted) {
    const __m512i places = (__m512i)(pairs){EACH_LANE(NEIGHBOURS, 0)};
    __m512i kept[2];
    __mmask32 found[2];
    UNROLL for (int v = 0; v < 2; v++) {
        const __m512i values = _mm512_rol_epi32((__m512i)load(two + v * LANES), 16);
        found[v] = _mm512_mask_test_epi16_mask((__mmask32)(wanted >> 32 * v), values,
                                               _mm512_set1_epi16(0x7FFF));
        kept[v] = _mm512_maskz_compress_epi16(found[v], values);
    }
    const int count = __builtin_popcount(found[0]);
    const __mmask32 early = _mm512_cmplt_epi16_mask(places, _mm512_set1_epi16((short)count));
    const __m512i later = _mm512_add_epi16(places, _mm512_set1_epi16((short)(2 * LANES - count)));
    const __m512i sources = _mm512_mask_blend_epi16(early, later, places);
    store(two, (vec)_mm512_permutex2var_epi16(kept[0], sources, kept[1]));
    store(two + LANES, (vec)_mm512_maskz_permutexvar_epi16(early, later, kept[1]));
    return found[0] | (uint64_t)found[1] << 32;
}

/* In each lane, sum + a's first * b's first + a's second * b's second, added in that order. */
BFLOAT16_TARGET INLINE vec add_pair_products(pairs a, pairs b, vec sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}
#endif
