/* Elementary functions on vectors, good to a few units in the last place. NaN passes through. */
#pragma once

#include "vector.h"

#define MANTISSA_BITS BY_DTYPE(23, 52)
#define EXPONENT_BIAS BY_DTYPE(127, 1023)
#define SIGN_BIT ((real_bits)1 << (8 * REAL_BYTES - 1))
#define LN2 0.693147180559945309417
/* Adding this rounds to an integer, which then sits in the low bits of the mantissa. */
#define ROUNDER ((real)((real_bits)3 << (MANTISSA_BITS - 1)))
#define SMALLEST_NORMAL BY_DTYPE(FLT_MIN, DBL_MIN)
#define CONSTANT(x) splat((real)(x))

INLINE vec absolute(vec x) { return from_bits(to_bits(x) & ~SIGN_BIT); }

INLINE vec with_sign_of(vec x, vec magnitude) {
    return from_bits((to_bits(x) & SIGN_BIT) | to_bits(magnitude));
}

INLINE vec only_if(mask where, vec x) { return from_bits(bits_if(where, to_bits(x))); }
INLINE vec rectified(vec x, vec by) { return choose(by <= splat(0), splat(0), x); }
INLINE vec sign(vec x) { return only_if(x != splat(0), with_sign_of(x, splat(1))); }

/* c[0] + c[1] x + ..., with even and odd powers as two chains. */
INLINE vec polynomial(vec x, const double *c, const int count) {
    const vec square = x * x;
    vec chains[2];
    UNROLL for (int i = count - 1; i >= 0; i--)
        chains[i % 2] =
            i + 2 < count ? fmadd(chains[i % 2], square, CONSTANT(c[i])) : CONSTANT(c[i]);
    return count > 1 ? fmadd(chains[1], x, chains[0]) : chains[0];
}

/* x / (sqrt(square) + offset), for a finite offset of at least SMALLEST_NORMAL. */
INLINE vec over_root(vec x, vec square, vec offset) {
#ifdef HAS_ESTIMATES
    /* Each estimate misses by a factor of (1 - e)^(1/2) or 1 - e, which its series undoes. */
    static const double root_series[] = {1. / 2, 3. / 8, 5. / 16}, inverse_series[] = {1, 1, 1};
    const int terms = BY_DTYPE(1, 3);
    const vec inverse_root = estimate_inverse_root(at_least(splat(SMALLEST_NORMAL), square));
    const vec root = square * inverse_root;
    vec e = fmadd(-root, inverse_root, splat(1));
    const vec divisor = fmadd(root * e, polynomial(e, root_series, terms), root) + offset;
    const vec inverse = estimate_inverse(divisor), quotient = x * inverse;
    e = fmadd(-divisor, inverse, splat(1));
    return fmadd(quotient * e, polynomial(e, inverse_series, terms), quotient);
#else
    return x / (square_root(square) + offset);
#endif
}

/* Splits exp(x) into *power * (1 + result). The power of two is 0 for x far below zero, and
 * infinite at x = (EXPONENT_BIAS + 1) * LN2, which x must not exceed. */
INLINE vec split_exp(vec x, vec *power) {
    static const double fit[] = { /* Chebyshev, to (exp(r) - 1 - r) / r^2 for |r| <= LN2 / 2 */
#if REAL_BYTES == 4
        0.5, 0.16666577, 0.0416665546, 0.00836317905, 0.00139261836
#else
        0.5000000000000001, 0.16666666666666669, 0.04166666666662413, 0.008333333333330062,
        0.0013888888917213717, 0.00019841269863053618, 2.4801521295954376e-05,
        2.7557268459997064e-06, 2.7620088445409746e-07, 2.510038549551032e-08
#endif
    };
    /* ln 2 in two parts, the first short enough for n times it to be exact. */
    const double ln2_head = BY_DTYPE(0x1.62ep-1, 0x1.62e42feep-1);
    const double ln2_tail = BY_DTYPE(LN2 - 0x1.62ep-1, 0x1.a39ef35793c76p-33);

    x = at_least(CONSTANT(-EXPONENT_BIAS * LN2), x);
    const vec biased = fmadd(x, CONSTANT(1 / LN2), splat(ROUNDER + EXPONENT_BIAS));
    const vec n = biased - splat(ROUNDER + EXPONENT_BIAS);
    const vec r = fmadd(n, CONSTANT(-ln2_tail), fmadd(n, CONSTANT(-ln2_head), x));
    *power = from_bits(to_bits(biased) << MANTISSA_BITS);
    return fmadd(r * r, polynomial(r, fit, sizeof fit / sizeof *fit), r);
}

INLINE vec exponential(vec x) {
    vec power;
    const vec rest = split_exp(at_most(CONSTANT((EXPONENT_BIAS + 1) * LN2), x), &power);
    return power * (rest + splat(1));
}

/* exp(x) + addend for x <= 0. An addend of -1 loses nothing near x = 0. */
INLINE vec exp_plus(vec x, const real addend) {
    vec power;
    const vec rest = split_exp(x, &power);
    return fmadd(power, rest, addend != 0 ? power + splat(addend) : power);
}

/* For finite x > 0: x = 2^n m with m near 1, and log m = 2 atanh((m - 1) / (m + 1)). */
INLINE vec logarithm(vec x) {
    static const double inverse_odds[] = {
        1., 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13, 1. / 15, 1. / 17, 1. / 19};
    const vec_bits one = to_bits(splat(1));
    const vec_bits biased = (to_bits(x) + one - to_bits(CONSTANT(0.70710678))) >> MANTISSA_BITS;
    const vec n = from_bits(biased | to_bits(splat(ROUNDER))) - splat(ROUNDER + EXPONENT_BIAS);
    const vec m = from_bits(to_bits(x) + one - (biased << MANTISSA_BITS));
    const vec s = (m - splat(1)) / (m + splat(1));
    const vec log_m = (s + s) * polynomial(s * s, inverse_odds, BY_DTYPE(6, 10));
    return fmadd(n, CONSTANT(LN2), log_m) + (x - x); /* x - x keeps a NaN */
}

INLINE vec logistic(vec x) { return splat(1) / (splat(1) + exponential(-x)); }

INLINE vec hyperbolic_tangent(vec x) {
    const vec e = exp_plus(absolute(x) * splat(-2), -1);
    return with_sign_of(x, absolute(e / (e + splat(2))));
}

/* The standard normal distribution function, given bell = exp(-x^2 / 2). Its tail is
 * bell * t * P(2t - 1) with t = 4 / (4 + |x|), where P is a Chebyshev fit up to underflow. */
INLINE vec normal_cdf(vec x, vec bell) {
    static const double fit[] = {
#if REAL_BYTES == 4
        0.188821285, 0.151974155, 0.096784171, 0.0466306712, 0.0151016722, 0.00188231268,
        -0.000881545925, -0.00039307947, 5.03154326e-05, 3.00461003e-05
#else
        0.18882128260393788, 0.15197416049297274, 0.09678435018555112, 0.0466304644899434,
        0.01509914372284383, 0.0018850472407764675, -0.0008699230936025637,
        -0.0004077046013979807, 3.3336090869307535e-05, 5.777363087424801e-05,
        -4.771044063780186e-07, -8.785682185583872e-06, 1.7915387047869368e-07,
        1.4785950202586915e-06, -1.5693555854244134e-07, -2.5272891055186513e-07,
        6.635897864914938e-08, 3.587518516939577e-08, -1.8871021986326752e-08,
        -1.818954841419871e-09, 2.944623145408513e-09, -5.494082731493367e-10
#endif
    };
    const vec t = splat(4) / (splat(4) + absolute(x));
    const vec tail = bell * t * polynomial(t + t - splat(1), fit, sizeof fit / sizeof *fit);
    return choose(x < splat(0), tail, splat(1) - tail);
}
