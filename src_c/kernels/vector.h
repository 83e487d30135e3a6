/* The vector vocabulary: the only file that knows about instruction sets.
 *
 * `vec` holds LANES reals and takes C's arithmetic and comparison operators. A comparison gives a
 * `mask`. In the plain-C variant a `vec` is one real, so the same source needs no extensions. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

#if REAL_BYTES == 8
typedef double real;
typedef uint64_t real_bits;
#define BY_DTYPE(f32, f64) f64
#else
typedef float real;
typedef uint32_t real_bits;
#define BY_DTYPE(f32, f64) f32
#endif

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define PRAGMA(text) _Pragma(#text)

#if VECTOR_BYTES == 16
#define BEGIN_TARGET
#define END_TARGET
#elif defined(__clang__)
#define BEGIN_WITH(features) \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_WITH(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

/* A register tile has at most TILE_SUMS sums, in rows of TILE_VECTORS; a one-row tile has at most
 * ROW_VECTORS, which also keeps 64 rows of it inside FM_PACK_BYTES. */
#if VECTOR_BYTES == 64
#define BEGIN_TARGET BEGIN_WITH("avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,bmi")
#define X86(name) BY_DTYPE(_mm512_##name##_ps, _mm512_##name##_pd)
enum { TILE_SUMS = 24, TILE_VECTORS = 4, ROW_VECTORS = 8 };
#elif VECTOR_BYTES == 32
#define BEGIN_TARGET BEGIN_WITH("avx2,fma,bmi")
#define X86(name) BY_DTYPE(_mm256_##name##_ps, _mm256_##name##_pd)
enum { TILE_SUMS = 12, TILE_VECTORS = 3, ROW_VECTORS = 13 };
#elif defined(__aarch64__) && !defined(FM_PLAIN_C)
#define NEON(name) BY_DTYPE(v##name##q_f32, v##name##q_f64)
enum { TILE_SUMS = 24, TILE_VECTORS = 4, ROW_VECTORS = 13 };
#else
#if FM_HAS_X86_VARIANTS
#define X86(name) BY_DTYPE(_mm_##name##_ps, _mm_##name##_pd)
#endif
enum { TILE_SUMS = 9, TILE_VECTORS = 3, ROW_VECTORS = 13 };
#endif

#if defined(X86)
#include <immintrin.h>
#elif defined(NEON)
#include <arm_neon.h>
#endif

BEGIN_TARGET

#ifdef FM_PLAIN_C

#define LANES 1
#define INLINE static inline
#define UNROLL
#define IN_REGISTER(pointer)
#define PREFETCH(address) ((void)(address))
#define EACH_LANE(f, x) f(0, x)
#define SHUFFLE(a, b, lane_of, x) ((void)(b), (a))
#define TO_REAL(counters) ((real)(int32_t)(counters))

typedef real vec;
typedef real_bits vec_bits;
typedef uint32_t vec_u32;
typedef int mask;

INLINE vec_bits bits_if(mask where, vec_bits bits) { return where ? bits : 0; }
INLINE int lowest_bit(uint64_t bits) {
    int position = 0;
    while (!(bits >> position & 1)) position++;
    return position;
}

#else

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL PRAGMA(unroll)
#else
#define UNROLL PRAGMA(GCC unroll 32)
#endif
/* Stops base + index addressing, which costs Intel cores an extra micro-operation per load. */
#define IN_REGISTER(pointer) __asm__("" : "+r"(pointer))
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)

#define LANES_2(f, x, i) f(i, x), f(i + 1, x)
#define LANES_4(f, x, i) LANES_2(f, x, i), LANES_2(f, x, i + 2)
#define LANES_8(f, x, i) LANES_4(f, x, i), LANES_4(f, x, i + 4)
#define LANES (VECTOR_BYTES / REAL_BYTES)
#if LANES == 2
#define EACH_LANE(f, x) LANES_2(f, x, 0)
#elif LANES == 4
#define EACH_LANE(f, x) LANES_4(f, x, 0)
#elif LANES == 8
#define EACH_LANE(f, x) LANES_8(f, x, 0)
#else
#define EACH_LANE(f, x) LANES_8(f, x, 0), LANES_8(f, x, 8)
#endif

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits vec_bits __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vec_u32 __attribute__((vector_size(LANES * 4)));
typedef int32_t vec_i32 __attribute__((vector_size(LANES * 4)));
typedef __typeof__((vec){0} < (vec){0}) mask;

/* Lane i of the result is lane lane_of(i, x) of a and b laid end to end. */
#ifdef __clang__
#define SHUFFLE(a, b, lane_of, x) __builtin_shufflevector(a, b, EACH_LANE(lane_of, x))
#else
#define SHUFFLE(a, b, lane_of, x) __builtin_shuffle(a, b, (vec_bits){EACH_LANE(lane_of, x)})
#endif
#define TO_REAL(counters) __builtin_convertvector((vec_i32)(counters), vec)

INLINE vec_bits bits_if(mask where, vec_bits bits) { return (vec_bits)where & bits; }
INLINE int lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }

#endif

#define SAME(i, x) (x)
#define OFFSET(i, x) ((i) + (x))

INLINE vec splat(real x) { return (vec){EACH_LANE(SAME, x)}; }
INLINE vec_u32 count_from(uint32_t x) { return (vec_u32){EACH_LANE(OFFSET, x)}; }
INLINE vec_bits splat_bits(real_bits x) { return (vec_bits){EACH_LANE(SAME, x)}; }
INLINE vec_bits to_bits(vec x) { vec_bits y; memcpy(&y, &x, sizeof y); return y; }
INLINE vec from_bits(vec_bits x) { vec y; memcpy(&y, &x, sizeof y); return y; }
INLINE mask lanes_below(ptrdiff_t count) { return TO_REAL(count_from(0)) < splat((real)count); }
INLINE ptrdiff_t vectors_in(ptrdiff_t count) { return (count + LANES - 1) / LANES; }

#ifdef FM_PLAIN_C
INLINE vec load(const real *from) { return *from; }
INLINE void store(real *to, vec x) { *to = x; }
INLINE vec choose(mask where, vec yes, vec no) { return where ? yes : no; }
INLINE real first_lane(vec x) { return x; }
#define CONVERTING_LOAD(name, type) INLINE vec name(const type *from) { return (real)*from; }
#else
typedef real unaligned_vec __attribute__((vector_size(VECTOR_BYTES), aligned(REAL_BYTES)));
INLINE vec load(const real *from) { return *(const unaligned_vec *)from; }
INLINE void store(real *to, vec x) { *(unaligned_vec *)to = x; }
INLINE vec choose(mask where, vec yes, vec no) {
    return (vec)((where & (mask)yes) | (~where & (mask)no));
}
INLINE real first_lane(vec x) { return x[0]; }
#define CONVERTING_LOAD(name, type) \
    INLINE vec name(const type *from) { \
        typedef type lanes \
            __attribute__((vector_size(LANES * sizeof(type)), aligned(sizeof(type)))); \
        return __builtin_convertvector(*(const lanes *)from, vec); \
    }
#endif

CONVERTING_LOAD(load_floats, float)
CONVERTING_LOAD(load_doubles, double)

/* The first `count` reals, at most LANES; the other lanes are zero. */
INLINE vec load_some(const real *from, ptrdiff_t count) {
    if (count >= LANES) return load(from);
    real lanes[LANES] = {0};
    memcpy(lanes, from, (size_t)count * sizeof(real));
    return load(lanes);
}

/* a * b + c. Fusing is explicit so that every tile shape rounds alike. */
INLINE vec fmadd(vec a, vec b, vec c) {
#if VECTOR_BYTES > 16
    return X86(fmadd)(a, b, c);
#elif defined(NEON)
    return NEON(fma)(c, a, b);
#else
    return a * b + c;
#endif
}

/* A NaN in x passes through both. */
#ifdef X86
INLINE vec at_least(vec bound, vec x) { return X86(max)(bound, x); }
INLINE vec at_most(vec bound, vec x) { return X86(min)(bound, x); }
#else
INLINE vec at_least(vec bound, vec x) { return choose(bound > x, bound, x); }
INLINE vec at_most(vec bound, vec x) { return choose(bound < x, bound, x); }
#endif

INLINE vec square_root(vec x) {
#if defined(X86)
    return X86(sqrt)(x);
#elif defined(NEON)
    return NEON(sqrt)(x);
#else
    real lanes[LANES];
    store(lanes, x);
    for (int i = 0; i < LANES; i++) lanes[i] = BY_DTYPE(sqrtf, sqrt)(lanes[i]);
    return load(lanes);
#endif
}

#if VECTOR_BYTES == 64
#define HAS_ESTIMATES /* good to 2^-14, where a division or root takes tens of cycles */
INLINE vec estimate_inverse(vec x) { return X86(rcp14)(x); }
INLINE vec estimate_inverse_root(vec x) { return X86(rsqrt14)(x); }
#endif

/* Bit i is set where lane i is not zero. */
INLINE uint64_t nonzero_lanes(vec x) {
#if VECTOR_BYTES == 64
    return BY_DTYPE(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)(x, splat(0), _CMP_NEQ_UQ);
#elif defined(X86)
    return (unsigned)X86(movemask)((vec)(x != splat(0)));
#else
    real lanes[LANES];
    uint64_t bits = 0;
    store(lanes, x);
    for (int i = 0; i < LANES; i++) bits |= (uint64_t)(lanes[i] != 0) << i;
    return bits;
#endif
}

/* Butterflies: one step for each bit of the lane number. */
#define EACH_LANE_BIT(step) \
    do { \
        if (LANES > 8) step(8 % LANES) \
        if (LANES > 4) step(4 % LANES) \
        if (LANES > 2) step(2 % LANES) \
        if (LANES > 1) step(1 % LANES) \
    } while (0)
#define PARTNER(i, bit) ((i) ^ (bit))
#define LOW_HALVES(i, bit) ((i) & (bit) ? LANES + (i) - (bit) : (i))
#define HIGH_HALVES(i, bit) ((i) & (bit) ? LANES + (i) : (i) + (bit))

INLINE real sum_lanes(vec x) {
#define STEP(bit) x += SHUFFLE(x, x, PARTNER, bit);
    EACH_LANE_BIT(STEP);
#undef STEP
    return first_lane(x);
}

INLINE real max_lanes(vec x) {
#define STEP(bit) x = at_least(SHUFFLE(x, x, PARTNER, bit), x);
    EACH_LANE_BIT(STEP);
#undef STEP
    return first_lane(x);
}

INLINE void transpose(vec rows[LANES]) {
#define STEP(bit) \
    { \
        UNROLL for (int i = 0; i < LANES; i++) { \
            if (i & (bit)) continue; \
            const vec a = rows[i], b = rows[i | (bit)]; \
            rows[i] = SHUFFLE(a, b, LOW_HALVES, bit); \
            rows[i | (bit)] = SHUFFLE(a, b, HIGH_HALVES, bit); \
        } \
    }
    EACH_LANE_BIT(STEP);
#undef STEP
}

END_TARGET
