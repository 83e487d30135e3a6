/* Matrix products of reals, and the density that chooses among them. */
#pragma once

#include "blocking.h"

static void dense_product(const fm_product *job) { blocked_product(job, false); }

/* Skips the zeros of A, which is stored in full or compressed by rows. */
static void sparse_product(const fm_product *job) {
    if (!job->starts) {
        blocked_product(job, true);
        return;
    }
    const panel p = {.m = job->m, .k = readable_rows(job), .a = job->a, .ldc = job->ldc,
                     .starts = job->starts, .indices = job->indices, .b_tail = job->pack};
    multiply_block(job, true, p, 0, 0, 0, job->n, false);
}

/* to = the transpose of from. */
static void flip(fm_block from, fm_block to) {
    pack_transposed(from.data, from.ld, from.cols, from.rows, to.data, to.ld);
}

#define DOT_ROWS 8

/* out[r * out_step] += rows[r] . x for r < count <= DOT_ROWS, with k >= LANES. */
INLINE void dot_tile(const real *rows, ptrdiff_t ld, ptrdiff_t count, const real *x, ptrdiff_t k,
                     real *out, ptrdiff_t out_step) {
    /* The last vector overlaps the one before it, with the repeated lanes of x zeroed. */
    const ptrdiff_t last = k - LANES;
    const vec x_last = choose(lanes_below(vectors_in(k) * LANES - k), splat(0), load(x + last));
    const real *row[DOT_ROWS];
    vec sums[DOT_ROWS];
    UNROLL for (int r = 0; r < DOT_ROWS; r++) {
        row[r] = rows + MIN(r, count - 1) * ld;
        sums[r] = load(row[r] + last) * x_last;
    }
    for (ptrdiff_t j = 0; j < last; j += LANES)
        UNROLL for (int r = 0; r < DOT_ROWS; r++)
            sums[r] = fmadd(load(row[r] + j), load(x + j), sums[r]);
    UNROLL for (int r = 0; r < DOT_ROWS; r++)
        if (r < count) out[r * out_step] += sum_lanes(sums[r]);
}

/* Adds A B to C as dot products, which need no packing: for transposed weights, or weights with
 * one column. A's rows are contiguous and k >= LANES. Its sums run in their own order. */
static void dot_product(const fm_product *job) {
    const real *const a = job->a, *const b = job->b;
    real *const c = job->c;
    if (job->b_layout == FM_B_TRANSPOSED_WEIGHTS)
        for (ptrdiff_t j = 0; j < job->n; j += DOT_ROWS)
            for (ptrdiff_t i = 0; i < job->m; i++)
                dot_tile(b + j * job->ldb, job->ldb, job->n - j, a + i * job->a_row, job->k,
                         c + i * job->ldc + j, 1);
    else
        for (ptrdiff_t i = 0; i < job->m; i += DOT_ROWS)
            dot_tile(a + i * job->a_row, job->a_row, job->m - i, b, job->k, c + i * job->ldc,
                     job->ldc);
}

/* Estimates the share of non-zeros in A from a few of its stored rows. */
static double density(const fm_product *job) {
    const bool transposed = job->a_step != 1;
    const ptrdiff_t rows = transposed ? job->k : job->m, cols = transposed ? job->m : job->k;
    const ptrdiff_t ld = transposed ? job->a_step : job->a_row, samples = MIN(rows, 4);
    vec count = splat(0);
    for (ptrdiff_t s = 0; s < samples; s++) {
        const real *const row = (const real *)job->a + rows / samples * s * ld;
        for (ptrdiff_t j = 0; j < cols; j += LANES)
            count += only_if((load(row + j) != splat(0)) & lanes_below(cols - j), splat(1));
    }
    return (double)sum_lanes(count) / (double)(samples * cols);
}
