/* Plain C, for any compiler and CPU: a `vec` is one real. */
#define FM_ISA_PLAIN

#define LANES 1
#define UNROLL
#define IN_REGISTER(pointer) ((void)0)
#define PREFETCH(address) ((void)(address))
#define PREFETCH_TO_L1 PREFETCH
#define EACH_LANE(f, x) f(0, x)
#define SHUFFLE(a, b, lane_of, x) ((void)(b), (a))
#define TO_REAL(counters) ((real)(int32_t)(counters))
#define CONVERTING_LOAD(name, type) INLINE vec name(const type *from) { return (real)*from; }

typedef real vec;
typedef real_bits vec_bits;
typedef uint32_t vec_u32;
typedef int mask;

INLINE vec_bits bits_if(mask where, vec_bits bits) { return where ? bits : 0; }
/* The lowest bit alone is a power of two, whose exponent a double holds. */
INLINE int lowest_bit(uint64_t bits) {
    const double power = (double)(int64_t)(bits & (0 - bits));
    memcpy(&bits, &power, sizeof bits);
    return (int)(bits >> 52 & 0x7FF) - 1023;
}

INLINE vec load(const real *from) { return *from; }
INLINE void store(real *to, vec x) { *to = x; }
INLINE vec choose(mask where, vec yes, vec no) { return where ? yes : no; }
INLINE real first_lane(vec x) { return x; }
INLINE vec fmadd(vec a, vec b, vec c) { return a * b + c; }
INLINE vec at_least(vec bound, vec x) { return bound > x ? bound : x; }
INLINE vec at_most(vec bound, vec x) { return bound < x ? bound : x; }
INLINE vec square_root(vec x) { return BY_DTYPE(sqrtf, sqrt)(x); }
INLINE uint64_t nonzero_lanes(vec x) { return x != 0; }
