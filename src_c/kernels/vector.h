/* The vector vocabulary that the kernels are written in.
 *
 * `vec` holds LANES reals and takes C's arithmetic and comparison operators. A comparison gives a
 * `mask`. The instruction set's header in vectors/ gives the types, loads and stores, and:
 *
 *   fmadd(a, b, c)     a * b + c. Fusing is explicit so that every tile shape rounds alike.
 *   at_least(bound, x), at_most(bound, x)     A NaN in x passes through both.
 *   square_root(x)
 *   nonzero_lanes(x)   Bit i is set where lane i is not zero. */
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

/* Kernels are specialised by inlining them with constant arguments. */
#if defined(__GNUC__) || defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))
#elif defined(_MSC_VER)
#define INLINE static __forceinline
#define OUT_OF_LINE static
#else
#define INLINE static inline
#define OUT_OF_LINE static
#endif

#include VECTOR_HEADER

#ifndef FINISH_HERE /* keeps the compiler from computing x after what follows */
#define FINISH_HERE(x) ((void)0)
#endif

#ifndef LOAD_ONCE /* keeps x in a register */
#define LOAD_ONCE(x) ((void)0)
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

CONVERTING_LOAD(load_floats, float)
CONVERTING_LOAD(load_doubles, double)

#ifndef HAS_MASKED_ACCESS
INLINE vec load_masked(const real *from, ptrdiff_t count) {
    real lanes[LANES] = {0};
    memcpy(lanes, from, (size_t)count * sizeof(real));
    return load(lanes);
}
#endif

/* The first `count` reals, at most LANES; the other lanes are zero. */
INLINE vec load_some(const real *from, ptrdiff_t count) {
    return count >= LANES ? load(from) : load_masked(from, count);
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
