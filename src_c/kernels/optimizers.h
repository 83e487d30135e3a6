/* One pass over a block of parameters: penalty, optimiser moments and the step. */
#pragma once

#include "blocks.h"

typedef struct {
    vec scale, l2, l1, rate, shrink, momentum, fresh_1, beta_2, fresh_2, epsilon;
    bool has_l1;
} coefficients;

typedef struct {
    vec value, first, second, penalty;
} stepped;

INLINE stepped step_at(const fm_rule rule, const coefficients *c, const real *values,
                       const real *first, const real *second, const real *sums, ptrdiff_t j) {
    const vec w = load(values + j), pull = c->l2 * w;
    vec g = fmadd(load(sums + j), c->scale, pull), doubled_penalty = pull * w;
    if (c->has_l1) {
        const vec push = c->l1 * sign(w);
        g += push;
        doubled_penalty = fmadd(push + push, w, doubled_penalty);
    }
    vec m = g, v = splat(0), move = -c->rate * g;
    if (rule == FM_MOMENTUM || rule == FM_NESTEROV) {
        m = fmadd(c->momentum, load(first + j), move);
        move = rule == FM_NESTEROV ? fmadd(c->momentum, m, move) : m;
    } else if (rule == FM_ADAM) {
        m = fmadd(c->momentum, load(first + j), c->fresh_1 * g);
        v = fmadd(c->beta_2, load(second + j), c->fresh_2 * g * g);
        move = -c->rate * m / (square_root(v) + c->epsilon);
    }
    if (rule == FM_KEEP_GRADIENT) return (stepped){w, m, v, doubled_penalty};

    /* A weight that would turn non-finite keeps its value, and poisons the penalty instead. An
     * infinite second moment counts too: it would freeze the weight without a sign. */
    const vec moved = fmadd(w, c->shrink, move), probe = rule == FM_ADAM ? moved + v : moved;
    const vec poison = probe - probe;
    return (stepped){choose(poison == splat(0), moved, w), m, v, doubled_penalty + poison};
}

INLINE void store_step(const fm_rule rule, stepped step, real *values, real *first, real *second,
                       ptrdiff_t j) {
    if (rule != FM_KEEP_GRADIENT) store(values + j, step.value);
    if (rule != FM_SGD) store(first + j, step.first);
    if (rule == FM_ADAM) store(second + j, step.second);
}

/* For rows of at least one vector. The last vector overlaps the one before it, so it is computed
 * first, from the old values, and stored last. */
INLINE double update_as(const fm_rule rule, const coefficients c, fm_parameters p, fm_block sums) {
    const ptrdiff_t last = sums.cols - LANES;
    const mask repeated = lanes_below(vectors_in(sums.cols) * LANES - sums.cols);
    vec penalty = splat(0);
    for (ptrdiff_t i = 0; i < sums.rows; i++) {
        real *const values = (real *)p.values + i * p.ld;
        real *const first = rule != FM_SGD ? (real *)p.first + i * p.ld : NULL;
        real *const second = rule == FM_ADAM ? (real *)p.second + i * p.ld : NULL;
        const real *const row = row_of(sums, i);
        const stepped tail = step_at(rule, &c, values, first, second, row, last);
        for (ptrdiff_t j = 0; j < last; j += LANES) {
            const stepped step = step_at(rule, &c, values, first, second, row, j);
            store_step(rule, step, values, first, second, j);
            penalty += step.penalty;
        }
        store_step(rule, tail, values, first, second, last);
        penalty += choose(repeated, splat(0), tail.penalty);
    }
    return sum_lanes(penalty) / 2;
}

static double update_rows(const fm_update *u, fm_parameters p, fm_block sums) {
    const coefficients c = {
        CONSTANT(u->scale), CONSTANT(u->l2), CONSTANT(u->l1), CONSTANT(u->rate),
        CONSTANT(u->shrink), CONSTANT(u->momentum), CONSTANT(1 - u->momentum),
        CONSTANT(u->beta_2), CONSTANT(1 - u->beta_2),
        at_least(splat(BY_DTYPE(FLT_MIN, DBL_MIN)), CONSTANT(u->epsilon)), u->l1 != 0};
    switch (u->rule) {
#define CASE(rule) case rule: return update_as(rule, c, p, sums);
        CASE(FM_KEEP_GRADIENT) CASE(FM_SGD) CASE(FM_MOMENTUM) CASE(FM_NESTEROV) CASE(FM_ADAM)
#undef CASE
    }
    return 0;
}

/* Steps the parameters, given their summed gradients, which may be overwritten. Returns the old
 * values' penalty, or NaN if the step diverged. Whole rows run as one, and only whole rows may be
 * narrower than a vector. */
static double update(const fm_update *u, fm_parameters p, fm_block sums) {
    if (sums.cols == p.ld && sums.rows > 1) {
        if (sums.ld != sums.cols) unpad(sums, sums.data);
        sums = (fm_block){sums.data, 1, sums.rows * sums.cols, 0};
    }
    if (sums.cols >= LANES) return update_rows(u, p, sums);

    real copies[4][LANES] = {{0}};
    void *const originals[] = {p.values, p.first, p.second, sums.data};
    const size_t bytes = (size_t)sums.cols * sizeof(real);
    for (int i = 0; i < 4; i++)
        if (originals[i]) memcpy(copies[i], originals[i], bytes);
    const double penalty = update_rows(u, (fm_parameters){copies[0], copies[1], copies[2], 0},
                                       (fm_block){copies[3], 1, LANES, 0});
    for (int i = u->rule == FM_KEEP_GRADIENT; i < 3; i++)
        if (originals[i]) memcpy(originals[i], copies[i], bytes);
    return penalty;
}
