/* What GCC's and Clang's vector extensions give every instruction set of VECTOR_BYTES. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF /* for clang-cl, which is not given -ffp-contract=off */
#define UNROLL PRAGMA(unroll)
#else
#define UNROLL PRAGMA(GCC unroll 32)
#endif
/* Stops base + index addressing, which costs Intel cores an extra micro-operation per load. */
#define IN_REGISTER(pointer) __asm__("" : "+r"(pointer))
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#define PREFETCH_TO_L1(address) __builtin_prefetch(address, 0, 3)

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
