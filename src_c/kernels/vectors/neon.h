/* NEON, which every 64-bit Arm CPU has. */
#include <arm_neon.h>

#define FM_ISA_NEON
#define VECTOR_BYTES 16
#define NEON(name) BY_DTYPE(v##name##q_f32, v##name##q_f64)
#include "gnu.h"

INLINE vec fmadd(vec a, vec b, vec c) { return NEON(fma)(c, a, b); }
INLINE vec at_least(vec bound, vec x) { return NEON(max)(bound, x); }
INLINE vec at_most(vec bound, vec x) { return NEON(min)(bound, x); }
INLINE vec square_root(vec x) { return NEON(sqrt)(x); }

/* NEON has no instruction that gathers a mask's bits, so each lane adds its own. */
INLINE uint64_t nonzero_lanes(vec x) {
#define OWN_BIT(i, one) ((one) << (i))
    const vec_bits bits = bits_if(x != (vec){0}, (vec_bits){EACH_LANE(OWN_BIT, 1)});
    return BY_DTYPE(vaddvq_u32((uint32x4_t)bits), vaddvq_u64((uint64x2_t)bits));
}

/* GCC would load the factors of all a tile's rows at once, and spill sums to make room. */
#ifndef __clang__
#define FINISH_HERE(x) __asm__ volatile("" : "+w"(x))
#endif

#if REAL_BYTES == 8 /* GCC would widen one lane at a time */
#undef TO_REAL
#define TO_REAL(counters) vcvtq_f64_s64(vmovl_s32((int32x2_t)(counters)))
#undef CONVERTING_LOAD
#define CONVERTING_LOAD(name, type) \
    INLINE vec name(const type *from) { \
        return sizeof(type) == 8 ? load((const real *)from) \
                                 : (vec)vcvt_f64_f32(vld1_f32((const float *)from)); \
    }
#endif
