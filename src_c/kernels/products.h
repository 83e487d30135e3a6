/* Matrix products: blocking for the caches, packing of weights and finding zeros. */
#pragma once

#include "tiles.h"

#define BLOCK_ROWS 256
#define BLOCK_VECTORS (2048 / sizeof(vec))   /* with BLOCK_ROWS, keeps a block of C near L2 */
#define SPARSE_DEPTH 64                      /* one bit each in a word */
#define MIN_USES_TO_PACK 16

INLINE uint64_t low_bits(ptrdiff_t count) { return ~(uint64_t)0 >> (64 - count); }

/* Sets bit p of nonzeros[i] where A[i, p] is not zero, for A (m, k). Contiguous rows begin `skew`
 * lanes into a vector, and are read from its start so as to end within their padding.
 * skew + k <= 64. */
static void find_nonzeros(const panel *p, int skew, uint64_t *nonzeros) {
    if (p->a_step == 1) {
        for (ptrdiff_t i = 0; i < p->m; i++) {
            const real *const row = p->a + i * p->a_row - skew;
            uint64_t bits = 0;
            UNROLL for (int k = 0; k < SPARSE_DEPTH; k += LANES)
                if (k < skew + p->k) bits |= nonzero_lanes(load(row + k)) << k;
            nonzeros[i] = bits >> skew & low_bits(p->k);
        }
        return;
    }
    /* A is transposed: each lane collects the bits of one of its rows. */
    for (ptrdiff_t i = 0; i < p->m; i += LANES) {
        for (int lane = 0; lane < LANES; lane++) nonzeros[i + lane] = 0;
        for (ptrdiff_t first = 0; first < p->k; first += 8 * REAL_BYTES) {
            vec_bits bits = splat_bits(0), bit = splat_bits(1);
            for (ptrdiff_t k = first; k < MIN(first + 8 * REAL_BYTES, p->k); k++, bit += bit)
                bits |= bits_if(load(p->a + k * p->a_step + i) != splat(0), bit);
            real_bits lanes[LANES];
            memcpy(lanes, &bits, sizeof bits);
            for (int lane = 0; lane < LANES; lane++)
                nonzeros[i + lane] |= (uint64_t)lanes[lane] << first;
        }
    }
}

/* to (k, vectors_in(n) * LANES) = from (k, n), where `end` bounds what may be read. */
static void pack(const real *from, ptrdiff_t ld, ptrdiff_t k, ptrdiff_t n, const real *end,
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

/* to (k, vectors_in(n) * LANES) = the transpose of from (n, k). */
static void pack_transposed(const real *from, ptrdiff_t ld, ptrdiff_t k, ptrdiff_t n, real *to) {
    const ptrdiff_t width = vectors_in(n) * LANES;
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

/* How many of B's rows can be read in whole vectors, in place. A vector that runs off a row of
 * the weights reads the next row, which only feeds C's padding; the last rows have no next. */
INLINE ptrdiff_t readable_rows(const fm_product *job) {
    const ptrdiff_t spill = vectors_in(job->n) * LANES - job->n;
    if (job->b_layout == FM_B_PADDED) return job->k;
    if (job->b_layout == FM_B_TRANSPOSED_WEIGHTS) return 0;
    return job->k - MIN(job->k, (spill + job->ldb - 1) / job->ldb);
}

/* Multiplies rows `top`... of A by B's block of p.k rows from `depth` and columns left..right, in
 * panels of nearly equal width. */
INLINE void multiply_block(const fm_product *job, const bool sparse, panel p, ptrdiff_t top,
                           ptrdiff_t depth, ptrdiff_t left, ptrdiff_t right, bool packed) {
    const real *const b = job->b, *const b_end = b + (job->k - 1) * job->ldb + job->n;
    const ptrdiff_t widest = sparse ? ROW_VECTORS : TILE_VECTORS;
    real bias[ROW_VECTORS * LANES];
    ptrdiff_t remaining = vectors_in(right - left);
    for (ptrdiff_t panels = (remaining + widest - 1) / widest; panels; panels--) {
        const ptrdiff_t vectors = (remaining + panels - 1) / panels;
        const ptrdiff_t n = MIN(vectors * LANES, right - left);
        p.c = (real *)job->c + top * job->ldc + left;
        if (job->rectifier && (p.starts || depth + p.k == job->k))
            p.rectifier = (const real *)job->rectifier + top * job->ldc + left;
        if (depth || job->accumulate) {
            p.start = p.c, p.ld_start = job->ldc;
        } else {
            for (ptrdiff_t j = 0; j < n; j += LANES)
                store(bias + j, job->bias ? load_some((const real *)job->bias + left + j, n - j)
                                          : splat(0));
            p.start = bias, p.ld_start = 0;
        }
        p.b = job->pack, p.ldb = vectors * LANES;
        if (!packed)
            p.b = b + depth * job->ldb + left, p.ldb = job->ldb;
        else if (job->b_layout == FM_B_TRANSPOSED_WEIGHTS)
            pack_transposed(b + left * job->ldb + depth, job->ldb, p.k, n, job->pack);
        else
            pack(b + depth * job->ldb + left, job->ldb, p.k, n, b_end, job->pack);
        if (p.starts && p.k < job->k)
            pack(p.b + p.k * p.ldb, p.ldb, job->k - p.k, n, b_end, job->pack);
        (sparse ? sparse_tiles : dense_tiles)(vectors, &p);
        left += n, remaining -= vectors;
    }
}

/* Packing aligns a panel and stops its rows evicting each other, but pays only with reuse. */
INLINE bool is_worth_packing(const fm_product *job, const bool sparse) {
    if ((double)job->m * (sparse ? job->density : 1) < MIN_USES_TO_PACK) return false;
    /* Padded rows are aligned already. Only one-row tiles, which jump about, mind long ones. */
    if (job->b_layout == FM_B_PADDED) return sparse && job->ldb > ROW_VECTORS * LANES * 3 / 2;
    return job->k * job->ldb * REAL_BYTES > FM_PACK_BYTES / 2 || readable_rows(job) < job->k;
}

INLINE void blocked_product(const fm_product *job, const bool sparse) {
    const ptrdiff_t in_place = is_worth_packing(job, sparse) ? 0 : readable_rows(job);
    const ptrdiff_t blocks = (vectors_in(job->n) + BLOCK_VECTORS - 1) / BLOCK_VECTORS;
    const ptrdiff_t width = (vectors_in(job->n) + blocks - 1) / blocks * LANES;
    uint64_t nonzeros[BLOCK_ROWS];
    panel p = {.a_row = job->a_row, .a_step = job->a_step, .ldc = job->ldc, .nonzeros = nonzeros};
    for (ptrdiff_t top = 0; top < job->m; top += BLOCK_ROWS)
        for (ptrdiff_t left = 0; left < job->n; left += width)
            for (ptrdiff_t depth = 0; depth < job->k; depth += p.k) {
                const bool packed = depth >= in_place;
                p.m = MIN(BLOCK_ROWS, job->m - top);
                p.k = MIN((ptrdiff_t)(sparse ? SPARSE_DEPTH : DENSE_DEPTH),
                          (packed ? job->k : in_place) - depth);
                p.a = (const real *)job->a + top * job->a_row + depth * job->a_step;
                /* Only the few rows after `in_place` can start inside a vector. */
                if (sparse) find_nonzeros(&p, (int)((size_t)depth % LANES), nonzeros);
                multiply_block(job, sparse, p, top, depth, left, MIN(left + width, job->n), packed);
            }
}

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
