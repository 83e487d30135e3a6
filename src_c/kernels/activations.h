/* Activations with their derivatives, and dropout. */
#pragma once

#include "maths.h"

#define SELU_SCALE 1.0507009873554804934
#define SELU_ALPHA 1.6732632423543772848
#define GOLDEN_RATIO_32 0x9E3779B9u

typedef struct {
    vec value, derivative;
} activated;

INLINE activated leaky(vec z, vec slope) {
    const vec factor = choose(z > splat(0), splat(1), slope);
    return (activated){z * factor, factor};
}

INLINE activated exponential_linear(vec z, double scale, double alpha) {
    const vec depth = CONSTANT(scale * alpha);
    const vec below = depth * exp_plus(at_most(splat(0), z), -1);
    const mask positive = z > splat(0);
    return (activated){choose(positive, z * CONSTANT(scale), below),
                       choose(positive, CONSTANT(scale), below + depth)};
}

INLINE activated formula(fm_activation kind, vec z, vec learned_slope) {
    const vec one = splat(1);
    switch (kind) {
    case FM_LOGISTIC: {
        const vec a = logistic(z);
        return (activated){a, a * (one - a)};
    }
    case FM_TANH: {
        const vec a = hyperbolic_tangent(z);
        return (activated){a, one - a * a};
    }
    case FM_RELU: return (activated){at_least(splat(0), z), only_if(z > splat(0), one)};
    case FM_LEAKY_RELU: return leaky(z, CONSTANT(0.01));
    case FM_PRELU: return leaky(z, learned_slope);
    case FM_ELU: return exponential_linear(z, 1, 1);
    case FM_SELU: return exponential_linear(z, SELU_SCALE, SELU_ALPHA);
    case FM_GELU: {
        const vec bell = exp_plus(z * z * CONSTANT(-0.5), 0), cdf = normal_cdf(z, bell);
        return (activated){z * cdf, fmadd(z * bell, CONSTANT(0.39894228040143267794), cdf)};
    }
    case FM_SILU: {
        const vec s = logistic(z), a = z * s;
        return (activated){a, fmadd(a, one - s, s)};
    }
    case FM_EXP: {
        const vec a = exponential(z);
        return (activated){a, a};
    }
    default: return (activated){z, one};
    }
}

/* A 32-bit xorshift-multiply mixer, with MurmurHash3's constants. */
INLINE vec_u32 scramble(vec_u32 h) {
    h = (h ^ h >> 16) * 0x85EBCA6Bu;
    h = (h ^ h >> 13) * 0xC2B2AE35u;
    return h ^ h >> 16;
}

/* Zeroes each unit with probability `dropout` and scales the others up, in the values and gates.
 * The draw depends only on the key and the unit's place, so any split gives the same bits. */
static void drop_units(fm_block block, const fm_activate *how) {
    const vec threshold = CONSTANT(floor(how->dropout * (1 << 24)));
    const vec boost = CONSTANT(1 / (1 - how->dropout));
    real *const outputs[] = {block.data, how->gate, how->slope_gate};
    for (ptrdiff_t i = 0; i < block.rows; i++) {
        const uint32_t row = how->key + (how->first_row + (uint32_t)i) * GOLDEN_RATIO_32;
        const vec_u32 row_key = scramble((vec_u32){EACH_LANE(SAME, row)});
        for (ptrdiff_t j = 0; j < block.cols; j += LANES) {
            const vec_u32 unit = count_from(how->first_col + (uint32_t)j);
            const vec draw = TO_REAL(scramble(row_key + unit * GOLDEN_RATIO_32) >> 8);
            const vec factor = only_if(draw >= threshold, boost);
            UNROLL for (int o = 0; o < 3; o++) {
                if (!outputs[o]) continue;
                real *const at = outputs[o] + i * block.ld + j;
                store(at, load(at) * factor);
            }
        }
    }
}

INLINE void activate_as(const fm_activation kind, fm_block block, const fm_activate *how) {
    real *const values = block.data, *const gate = how->gate, *const slope_gate = how->slope_gate;
    const real *const slopes = how->slopes;
    const ptrdiff_t last = (block.cols - 1) / LANES * LANES;
    const vec last_slopes =
        kind == FM_PRELU ? load_some(slopes + last, block.cols - last) : splat(0);
    for (ptrdiff_t row = 0; row < block.rows * block.ld; row += block.ld)
        for (ptrdiff_t j = 0; j <= last; j += LANES) {
            const vec z = load(values + row + j);
            const vec slope = kind == FM_PRELU && j < last ? load(slopes + j) : last_slopes;
            const activated result = formula(kind, z, slope);
            store(values + row + j, result.value);
            if (gate) store(gate + row + j, result.derivative);
            if (kind == FM_PRELU && slope_gate) store(slope_gate + row + j, at_most(splat(0), z));
        }
}

/* Replaces a block of pre-activations with its activations. */
static void activate(fm_block block, const fm_activate *how) {
    switch (how->kind) {
#define CASE(kind) case kind: activate_as(kind, block, how); break;
        CASE(FM_IDENTITY) CASE(FM_LOGISTIC) CASE(FM_TANH) CASE(FM_RELU) CASE(FM_LEAKY_RELU)
        CASE(FM_ELU) CASE(FM_PRELU) CASE(FM_SELU) CASE(FM_GELU) CASE(FM_SILU) CASE(FM_EXP)
#undef CASE
    }
    if (how->dropout > 0) drop_units(block, how);
}
