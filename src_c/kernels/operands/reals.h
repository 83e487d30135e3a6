/* Operands of the sums' own type, one in each word. A is read where it is. */
#pragma once

#include "../tuning.h"

enum { PER_WORD = 1, PANEL_DEPTH = DENSE_DEPTH };

INLINE vec multiply_add(vec a, vec b, vec sum) { return fmadd(a, b, sum); }
INLINE vec words_of_rows(const real *const rows[], int v) { return load(rows[0] + v * LANES); }

/* A (m, k) as dense tiles read it. */
INLINE fm_operand words_of_a(const fm_product *job, fm_operand a, ptrdiff_t m, ptrdiff_t k) {
    return (void)job, (void)m, (void)k, a;
}

/* A (m, k) as sparse tiles read it. Sets bit p of nonzeros[i] where A[i, p] is not zero.
 * Contiguous rows begin `skew` lanes into a vector, and are read from its start so as to end within
 * their padding. skew + k <= SPARSE_DEPTH. */
static fm_operand nonzeros_of_a(const fm_product *job, fm_operand a, ptrdiff_t m, ptrdiff_t k,
                                int skew, uint64_t *nonzeros) {
    const real *const data = a.data;
    (void)job;
    if (a.step == 1) {
        for (ptrdiff_t i = 0; i < m; i++) {
            const real *const row = data + i * a.row - skew;
            uint64_t bits = 0;
            UNROLL for (int p = 0; p < SPARSE_DEPTH; p += LANES)
                if (p < skew + k) bits |= nonzero_lanes(load(row + p)) << p;
            nonzeros[i] = bits >> skew & low_bits(k);
        }
        return a;
    }
    /* A is transposed: each lane collects the bits of one of its rows. */
    for (ptrdiff_t i = 0; i < m; i += LANES) {
        for (int lane = 0; lane < LANES; lane++) nonzeros[i + lane] = 0;
        for (ptrdiff_t first = 0; first < k; first += 8 * REAL_BYTES) {
            vec_bits bits = splat_bits(0), bit = splat_bits(1);
            for (ptrdiff_t p = first; p < MIN(first + 8 * REAL_BYTES, k); p++, bit += bit)
                bits |= bits_if(load(data + p * a.step + i) != splat(0), bit);
            real_bits lanes[LANES];
            memcpy(lanes, &bits, sizeof bits);
            for (int lane = 0; lane < LANES; lane++)
                nonzeros[i + lane] |= (uint64_t)lanes[lane] << first;
        }
    }
    return a;
}

/* How many of B's rows can be read in whole vectors, in place. A vector that runs off a row of
 * the weights reads the next row, which only feeds C's padding; the last rows have no next. */
INLINE ptrdiff_t readable_rows(const fm_product *job) {
    const ptrdiff_t spill = vectors_in(job->n) * LANES - job->n;
    if (job->b_layout == FM_B_PADDED) return job->k;
    if (job->b_layout == FM_B_TRANSPOSED_WEIGHTS) return 0;
    return job->k - MIN(job->k, (spill + job->ldb - 1) / job->ldb);
}

/* to (k, vectors_in(n) * LANES) = from (k, n), where `end` bounds what may be read. */
INLINE void pack(const real *from, ptrdiff_t ld, ptrdiff_t k, ptrdiff_t n, const real *end,
                 real *to) {
    const ptrdiff_t width = vectors_in(n) * LANES;
    for (ptrdiff_t i = 0; i < k; i++) {
        const real *const row = from + i * ld;
        if (end - row >= width)
            for (ptrdiff_t j = 0; j < n; j += LANES) store(to + i * width + j, load(row + j));
        else
            memcpy(to + i * width, row, (size_t)n * sizeof(real));
    }
}

/* to (k, width) = the transpose of from (n, k), in whole vectors. */
INLINE void pack_transposed(const real *from, ptrdiff_t ld, ptrdiff_t k, ptrdiff_t n, real *to,
                            ptrdiff_t width) {
    if (k < LANES) {
        for (ptrdiff_t j = 0; j < n; j++)
            for (ptrdiff_t i = 0; i < k; i++) to[i * width + j] = from[j * ld + i];
        return;
    }
    for (ptrdiff_t j = 0; j < n; j += LANES)
        for (ptrdiff_t next = 0; next < k; next += LANES) {
            const ptrdiff_t i = MIN(next, k - LANES);
            vec square[LANES];
            UNROLL for (int r = 0; r < LANES; r++)
                square[r] = load(from + MIN(j + r, n - 1) * ld + i);
            transpose(square);
            UNROLL for (int r = 0; r < LANES; r++) store(to + (i + r) * width + j, square[r]);
        }
}

/* Packs B's k rows from `depth` and n columns from `left`, and returns the panel's stride. */
INLINE ptrdiff_t pack_b(const fm_product *job, ptrdiff_t depth, ptrdiff_t k, ptrdiff_t left,
                        ptrdiff_t n, const bool sparse) {
    const real *const b = job->b, *const end = b + (job->k - 1) * job->ldb + job->n;
    if (job->b_layout == FM_B_TRANSPOSED_WEIGHTS)
        pack_transposed(b + left * job->ldb + depth, job->ldb, k, n, job->pack,
                        vectors_in(n) * LANES);
    else
        pack(b + depth * job->ldb + left, job->ldb, k, n, end, job->pack);
    return (void)sparse, vectors_in(n) * LANES;
}
