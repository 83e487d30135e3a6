/* Operands rounded to bfloat16, two neighbours along k in each word. Both A and B are packed. */
#pragma once

#include "../tuning.h"

enum { PER_WORD = 2, PANEL_DEPTH = 2 * DENSE_DEPTH };

INLINE vec multiply_add(vec a, vec b, vec sum) {
    return add_pair_products(to_bits(a), to_bits(b), sum);
}

/* A word with only its low half set would read as a subnormal, and so as zero. */
INLINE vec comparable(vec words) { return from_bits(to_bits(words) | to_bits(words) << 16); }

INLINE ptrdiff_t readable_rows(const fm_product *job) { return (void)job, 0; }

/* A vector of words from a row that has `count` more values; the rest are zeros. */
INLINE vec along_row(const real *from, ptrdiff_t count) {
    const vec later = count > LANES ? load_some(from + LANES, count - LANES) : splat(0);
    return from_bits(pair_neighbours(load_some(from, count), later));
}

/* Pairs up the rows of from (k, n), into to ((k + 1) / 2, ld_to). */
static void across_rows(const real *from, ptrdiff_t ld, ptrdiff_t k, ptrdiff_t n, real *to,
                        ptrdiff_t ld_to) {
    for (ptrdiff_t i = 0; i < k; i += 2, from += 2 * ld, to += ld_to)
        for (ptrdiff_t j = 0; j < n; j += LANES) {
            const vec second = i + 1 < k ? load_some(from + ld + j, n - j) : splat(0);
            store(to + j, from_bits(pair_lanes(load_some(from + j, n - j), second)));
        }
}

INLINE fm_operand words_of_a(const fm_product *job, ptrdiff_t top, ptrdiff_t rows, ptrdiff_t depth,
                             ptrdiff_t words) {
    const real *const a = (const real *)job->a + top * job->a_row + 2 * depth * job->a_step;
    const ptrdiff_t k = MIN(2 * words, job->k - 2 * depth);
    real *const to = (real *)job->pack + FM_PACK_BYTES / sizeof(real);
    if (job->a_step != 1) {
        const ptrdiff_t ld = (vectors_in(rows) | 1) * LANES;
        across_rows(a, job->a_step, k, rows, to, ld);
        return (fm_operand){to, 1, ld};
    }
    const ptrdiff_t ld = (vectors_in(words) | 1) * LANES;
    for (ptrdiff_t i = 0; i < rows; i++)
        for (ptrdiff_t j = 0; j < words; j += LANES)
            store(to + i * ld + j, along_row(a + i * job->a_row + 2 * j, k - 2 * j));
    return (fm_operand){to, ld, 1};
}

INLINE void pack_b(const fm_product *job, ptrdiff_t depth, ptrdiff_t words, ptrdiff_t left,
                   ptrdiff_t n) {
    const ptrdiff_t k = MIN(2 * words, job->k - 2 * depth), width = vectors_in(n) * LANES;
    const real *const b = job->b;
    real *const to = job->pack;
    if (job->b_layout != FM_B_TRANSPOSED_WEIGHTS) {
        across_rows(b + 2 * depth * job->ldb + left, job->ldb, k, n, to, width);
        return;
    }
    for (ptrdiff_t j = 0; j < n; j += LANES)
        for (ptrdiff_t i = 0; i < words; i += LANES) {
            const real *const from = b + left * job->ldb + 2 * (depth + i);
            vec square[LANES];
            UNROLL for (int r = 0; r < LANES; r++)
                square[r] = along_row(from + MIN(j + r, n - 1) * job->ldb, k - 2 * i);
            transpose(square);
            UNROLL for (int r = 0; r < LANES; r++) store(to + (i + r) * width + j, square[r]);
        }
}
