/* NEON, which every 64-bit Arm CPU has. */
#include <arm_neon.h>

#define FM_ISA_NEON
#define VECTOR_BYTES 16
#define NEON(name) BY_DTYPE(v##name##q_f32, v##name##q_f64)
#include "gnu.h"

INLINE vec fmadd(vec a, vec b, vec c) { return NEON(fma)(c, a, b); }
INLINE vec at_least(vec bound, vec x) { return choose(bound > x, bound, x); }
INLINE vec at_most(vec bound, vec x) { return choose(bound < x, bound, x); }
INLINE vec square_root(vec x) { return NEON(sqrt)(x); }
INLINE uint64_t nonzero_lanes(vec x) {
    uint64_t bits = 0;
    for (int i = 0; i < LANES; i++) bits |= (uint64_t)(x[i] != 0) << i;
    return bits;
}
