/* Operands rounded to bfloat16, two in each word.
 *
 * Both A and B are packed. For dense tiles a word holds neighbours along k. For sparse tiles a word
 * of A holds neighbouring non-zeros, so B's rows are paired only as they are used: its panel keeps
 * them apart, with two vectors of columns in each vector of words. reals.h describes the functions
 * that both headers have. */
#pragma once

#include "../tuning.h"

enum { PER_WORD = 2, PANEL_DEPTH = 4 * DENSE_DEPTH }; /* a panel fills FM_PACK_BYTES */

/* Which two values of a packed matrix share a word. */
typedef enum { NEXT_ROW, NEXT_COLUMN, SPARSE_PANEL } pairing;

#define SAME_LANES(i, x) PLACES(i, LANES + (i))
#define TWO_VECTORS(i, x) PLACES(COLUMN_IN(i, 0), COLUMN_IN(i, 1))
#define WORDS(a, b, places) from_bits(round_and_pair(a, b, (pairs){EACH_LANE(places, 0)}))

INLINE vec multiply_add(vec a, vec b, vec sum) {
    return add_pair_products(to_bits(a), to_bits(b), sum);
}

INLINE vec words_of_rows(const real *const rows[], const int v) {
    const vec first = load(rows[0] + v / 2 * LANES), second = load(rows[1] + v / 2 * LANES);
    return from_bits(pair_rows(to_bits(first), to_bits(second), v % 2));
}

INLINE ptrdiff_t readable_rows(const fm_product *job) { return (void)job, 0; }

/* Up to two vectors from a row that has `count` more values; the rest are zeros. */
INLINE vec along_row(const real *from, ptrdiff_t count, const pairing how) {
    const vec early = load_some(from, count);
    const vec later = count > LANES ? load_some(from + LANES, count - LANES) : splat(0);
    return how == SPARSE_PANEL ? WORDS(early, later, TWO_VECTORS) : WORDS(early, later, NEIGHBOURS);
}

/* Pairs up the columns of from (k, n), into to (k, ld_to). */
INLINE void along_rows(const real *from, ptrdiff_t ld, ptrdiff_t k, ptrdiff_t n, real *to,
                       ptrdiff_t ld_to, const pairing how) {
    for (ptrdiff_t i = 0; i < k; i++, from += ld, to += ld_to) {
        ptrdiff_t j = 0;
        for (; j + 2 * LANES <= n; j += 2 * LANES)
            store(to + j / 2, along_row(from + j, 2 * LANES, how));
        if (j < n) store(to + j / 2, along_row(from + j, n - j, how));
    }
}

/* Pairs up the rows of from (k, n), into to ((k + 1) / 2, ld_to). */
INLINE void across_rows(const real *from, ptrdiff_t ld, ptrdiff_t k, ptrdiff_t n, real *to,
                        ptrdiff_t ld_to) {
    const ptrdiff_t whole = n / LANES * LANES;
    for (; k > 1; k -= 2, from += 2 * ld, to += ld_to) {
        for (ptrdiff_t j = 0; j < whole; j += LANES)
            store(to + j, WORDS(load(from + j), load(from + ld + j), SAME_LANES));
        if (whole < n)
            store(to + whole, WORDS(load_masked(from + whole, n - whole),
                                    load_masked(from + ld + whole, n - whole), SAME_LANES));
    }
    for (ptrdiff_t j = 0; k && j < n; j += LANES)
        store(to + j, WORDS(load_some(from + j, n - j), splat(0), SAME_LANES));
}

/* Pairs up the transpose of from (n, k), into to (.., width). */
INLINE void pack_transposed(const real *from, ptrdiff_t ld, ptrdiff_t k, ptrdiff_t n, real *to,
                            ptrdiff_t width, const pairing how) {
    const int depth = how == NEXT_ROW ? 2 : 1, columns = 2 / depth; /* that a word spans */
#define ROW(column) (from + MIN(columns * j + (column), n - 1) * ld + depth * i)
#define HALF(r, half) \
    load_some(ROW(how == SPARSE_PANEL ? COLUMN_IN(r, half) : 2 * (r) + (half)), k - i)
    for (ptrdiff_t j = 0; columns * j < n; j += LANES)
        for (ptrdiff_t i = 0; depth * i < k; i += LANES) {
            vec square[LANES];
            UNROLL for (int r = 0; r < LANES; r++)
                square[r] = how == NEXT_ROW ? along_row(ROW(r), k - 2 * i, NEXT_COLUMN)
                                            : WORDS(HALF(r, 0), HALF(r, 1), SAME_LANES);
            transpose(square);
            UNROLL for (int r = 0; r < LANES; r++) store(to + (i + r) * width + j, square[r]);
        }
#undef HALF
#undef ROW
}

INLINE real *room_for_a(const fm_product *job) {
    return (real *)job->pack + FM_PACK_BYTES / sizeof(real);
}

INLINE fm_operand words_of_a(const fm_product *job, fm_operand a, ptrdiff_t m, ptrdiff_t k) {
    real *const to = room_for_a(job);
    const ptrdiff_t ld = (vectors_in(a.step != 1 ? m : (k + 1) / 2) | 1) * LANES;
    if (a.step != 1) {
        across_rows(a.data, a.step, k, m, to, ld);
        return (fm_operand){to, 1, ld};
    }
    along_rows(a.data, a.row, m, k, to, ld, NEXT_COLUMN);
    return (fm_operand){to, ld, 1};
}

INLINE fm_operand nonzeros_of_a(const fm_product *job, fm_operand a, ptrdiff_t m, ptrdiff_t k,
                                int skew, uint64_t *nonzeros) {
    real *const to = room_for_a(job);
    if (a.step != 1)
        pack_transposed(a.data, a.step, m, k, to, 2 * LANES, NEXT_COLUMN);
    else
        along_rows(a.data, a.row, m, k, to, 2 * LANES, NEXT_COLUMN);
    for (ptrdiff_t i = 0; i < m; i++) nonzeros[i] = squeeze_pairs(to + i * 2 * LANES, low_bits(k));
    return (void)skew, (fm_operand){to, 2 * LANES, 1};
}

INLINE ptrdiff_t pack_b(const fm_product *job, ptrdiff_t depth, ptrdiff_t k, ptrdiff_t left,
                        ptrdiff_t n, const bool sparse) {
    const ptrdiff_t width = vectors_in(sparse ? (n + 1) / 2 : n) * LANES;
    const real *const b = job->b;
    if (job->b_layout == FM_B_TRANSPOSED_WEIGHTS)
        pack_transposed(b + left * job->ldb + depth, job->ldb, k, n, job->pack, width,
                        sparse ? SPARSE_PANEL : NEXT_ROW);
    else if (sparse)
        along_rows(b + depth * job->ldb + left, job->ldb, k, n, job->pack, width, SPARSE_PANEL);
    else
        across_rows(b + depth * job->ldb + left, job->ldb, k, n, job->pack, width);
    return width;
}
