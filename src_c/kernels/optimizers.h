/* One pass over a block of parameters: gradient, penalty, optimiser moments and the step. */
#pragma once

#include "blocks.h"
#include "tiles.h"

/* Vectors that load before any stores, and share one test for divergence. */
#define GROUP (LANES > 1 ? 4 : 8)

/* Each rule first multiplies the gradient by a `lead`: -rate, or 1 - beta_1 in Adam. `scale` and
 * `l2` include it, and `fresh_2` divides its square out again. */
typedef struct {
    vec scale, l2, minus_rate, shrink, momentum, beta_2, fresh_2, epsilon;
} coefficients;

/* A row of parameters. Its gradient is the sum of factors[t] * rows[t] or, with no factors,
 * rows[0]. */
typedef struct {
    real *values, *first, *second;
    ptrdiff_t terms;
    const real *factors, *const *rows;
    ptrdiff_t ahead;
} parameter_row;

typedef struct {
    vec value[GROUP], first[GROUP], second[GROUP];
    vec squares; /* of the old values */
    bool finite;
} stepped;

INLINE stepped step_at(const fm_rule rule, const int vectors, const coefficients *c,
                       const parameter_row *row, ptrdiff_t j) {
    stepped s;
    vec sums[GROUP], probe = splat(0);
    UNROLL for (int v = 0; v < vectors; v++)
        sums[v] = row->factors ? splat(0) : load(row->rows[0] + j + v * LANES);
    for (ptrdiff_t t = 0; t < row->terms; t++)
        add_scaled_row(vectors, sums, row->factors[t], row->rows[t] + j);
    UNROLL for (int v = 0; v < vectors; v++, j += LANES) {
        if (row->ahead) { /* the loop is too long for the CPU to look that far ahead by itself */
            PREFETCH_TO_L1(row->values + j + row->ahead);
            if (rule != FM_SGD) PREFETCH_TO_L1(row->first + j + row->ahead);
            if (rule == FM_ADAM) PREFETCH_TO_L1(row->second + j + row->ahead);
        }
        const vec w = load(row->values + j), g = fmadd(sums[v], c->scale, c->l2 * w);
        const vec m = rule > FM_SGD ? fmadd(c->momentum, load(row->first + j), g) : g;
        vec move = rule == FM_NESTEROV ? fmadd(c->momentum, m, g) : m, variance = splat(0);
        if (rule == FM_ADAM) {
            variance = fmadd(c->beta_2, load(row->second + j), c->fresh_2 * g * g);
            move = over_root(c->minus_rate * m, variance, c->epsilon);
        }
        s.value[v] = fmadd(w, c->shrink, move), s.first[v] = m, s.second[v] = variance;
        s.squares = v ? fmadd(w, w, s.squares) : w * w;
        /* An infinite second moment would freeze the weight without a sign. */
        const vec checked = rule == FM_ADAM ? s.value[v] + variance : s.value[v];
        probe = v ? probe + checked : checked;
    }
    s.finite = rule == FM_KEEP_GRADIENT || !nonzero_lanes(probe - probe);
    return s;
}

INLINE void store_step(const fm_rule rule, const int vectors, const stepped *s,
                       const parameter_row *row, ptrdiff_t j) {
    UNROLL for (int v = 0; v < vectors; v++, j += LANES) {
        if (rule != FM_KEEP_GRADIENT) store(row->values + j, s->value[v]);
        if (rule != FM_SGD) store(row->first + j, s->first[v]);
        if (rule == FM_ADAM) store(row->second + j, s->second[v]);
    }
}

/* Steps from j to `stop` in whole groups. Returns whether all stayed finite. */
INLINE bool step_groups(const fm_rule rule, const int vectors, const coefficients *c,
                        const parameter_row *row, ptrdiff_t j, ptrdiff_t stop, vec *squares) {
    for (; j + vectors * LANES <= stop; j += vectors * LANES) {
        const stepped s = step_at(rule, vectors, c, row, j);
        if (!s.finite) return false;
        store_step(rule, vectors, &s, row, j);
        *squares += s.squares;
    }
    return true;
}

/* For a row of at least one vector. A last, partial vector overlaps the one before it, so it is
 * computed first, from the old values, and stored last. */
INLINE bool step_row(const fm_rule rule, const coefficients *c, const parameter_row *row,
                     ptrdiff_t cols, vec *squares) {
    const ptrdiff_t last = cols - LANES, ragged = cols % LANES;
    stepped tail = {.finite = true};
    if (ragged) {
        tail = step_at(rule, 1, c, row, last);
        *squares += choose(lanes_below(LANES - ragged), splat(0), tail.squares);
    }
    if (!tail.finite || !step_groups(rule, GROUP, c, row, 0, cols, squares) ||
        !step_groups(rule, 1, c, row, cols - cols % (GROUP * LANES), cols, squares))
        return false;
    if (ragged) store_step(rule, 1, &tail, row, last);
    return true;
}

/* Lists the non-zeros of A's row i with their rows of B, and returns how many there are. */
INLINE ptrdiff_t list_terms(const fm_product *job, ptrdiff_t i, real *factors, const real **rows) {
    const real *const a = job->a, *const b = job->b;
    ptrdiff_t terms = 0;
    if (job->starts)
        for (int64_t at = job->starts[i]; at < job->starts[i + 1]; at++, terms++)
            factors[terms] = a[at], rows[terms] = b + job->indices[at] * job->ldb;
    else
        for (ptrdiff_t k = 0; k < job->k; k++) {
            const real factor = a[i * job->a_row + k * job->a_step];
            factors[terms] = factor, rows[terms] = b + k * job->ldb;
            terms += factor != 0;
        }
    return terms;
}

INLINE double update_as(const fm_rule rule, const fm_update *u, fm_parameters p, fm_block sums,
                        const fm_product *job) {
    const double lead = rule == FM_KEEP_GRADIENT ? 1 : rule == FM_ADAM ? 1 - u->momentum : -u->rate;
    const coefficients c = {
        CONSTANT(lead * u->scale), CONSTANT(lead * u->l2), CONSTANT(-u->rate), CONSTANT(u->shrink),
        CONSTANT(u->momentum), CONSTANT(u->beta_2),
        CONSTANT(rule == FM_ADAM ? (1 - u->beta_2) / (lead * lead) : 0),
        at_least(splat(SMALLEST_NORMAL), CONSTANT(MIN(u->epsilon, BY_DTYPE(FLT_MAX, DBL_MAX))))};
    real factors[FM_MAX_TERMS];
    const real *rows[FM_MAX_TERMS];
    vec squares = splat(0);
    for (ptrdiff_t i = 0; i < sums.rows; i++) {
        if (!job) rows[0] = row_of(sums, i);
        const parameter_row row = {
            (real *)p.values + i * p.ld, rule != FM_SGD ? (real *)p.first + i * p.ld : NULL,
            rule == FM_ADAM ? (real *)p.second + i * p.ld : NULL,
            job ? list_terms(job, i, factors, rows) : 0, job ? factors : NULL, rows, p.ahead};
        if (!step_row(rule, &c, &row, sums.cols, &squares)) return NAN;
    }
    return u->l2 != 0 ? u->l2 / 2 * sum_lanes(squares) : 0;
}

INLINE double update_by_rule(const fm_update *u, fm_parameters p, fm_block sums,
                             const fm_product *job) {
    switch (u->rule) {
#define CASE(rule) case rule: return update_as(rule, u, p, sums, job);
        CASE(FM_KEEP_GRADIENT) CASE(FM_SGD) CASE(FM_MOMENTUM) CASE(FM_NESTEROV) CASE(FM_ADAM)
#undef CASE
    }
    return 0;
}

static double update_rows(const fm_update *u, fm_parameters p, fm_block sums) {
    return update_by_rule(u, p, sums, NULL);
}

/* Scales the sums and adds the L1 penalty's gradient. Returns that penalty. */
static double scale_and_add_l1(const fm_update *u, fm_parameters p, fm_block sums) {
    const vec scale = CONSTANT(u->scale), l1 = CONSTANT(u->l1);
    vec magnitudes = splat(0);
    for (ptrdiff_t i = 0; i < sums.rows; i++)
        for (ptrdiff_t j = 0; j < sums.cols; j += LANES) {
            const vec w = load_some((const real *)p.values + i * p.ld + j, sums.cols - j);
            store(row_of(sums, i) + j, fmadd(load(row_of(sums, i) + j), scale, l1 * sign(w)));
            magnitudes += absolute(w);
        }
    return u->l1 != 0 ? u->l1 * sum_lanes(magnitudes) : 0;
}

/* Steps the parameters, given their summed gradients, which may be overwritten. Returns the old
 * values' penalty, or stops with NaN before it would store a value that is not finite. Short whole
 * rows run as one, and only whole rows may be narrower than a vector. */
static double update(const fm_update *u, fm_parameters p, fm_block sums) {
    if (sums.cols == p.ld && sums.rows > 1 && sums.cols < 2 * GROUP * LANES) {
        if (sums.ld != sums.cols) unpad(sums, sums.data);
        sums = (fm_block){sums.data, 1, sums.rows * sums.cols, 0};
    }
    if (!fm_is_one_pass(u)) {
        fm_update rest = *u;
        rest.scale = 1, rest.l1 = 0;
        const double l1_penalty = scale_and_add_l1(u, p, sums);
        return l1_penalty + update(&rest, p, sums);
    }
    if (sums.cols >= LANES) return update_rows(u, p, sums);

    real copies[4][LANES] = {{0}};
    void *const originals[] = {p.values, p.first, p.second, sums.data};
    const size_t bytes = (size_t)sums.cols * sizeof(real);
    for (int i = 0; i < 4; i++)
        if (originals[i]) memcpy(copies[i], originals[i], bytes);
    const double penalty = update_rows(u, (fm_parameters){copies[0], copies[1], copies[2], 0, 0},
                                       (fm_block){copies[3], 1, LANES, 0});
    for (int i = u->rule == FM_KEEP_GRADIENT; i < 3; i++)
        if (originals[i]) memcpy(originals[i], copies[i], bytes);
    return penalty;
}

/* The same for a one-pass update, along a product A B that is never stored. B is padded and
 * n >= LANES. No row of A stores more than FM_MAX_TERMS values, zeros included. */
static double update_by_product(const fm_update *u, fm_parameters p, const fm_product *job) {
    const fm_product own = *job; /* so that stores cannot alias it */
    return update_by_rule(u, p, (fm_block){NULL, own.m, own.n, 0}, &own);
}
