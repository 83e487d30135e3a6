/* Cuts a matrix product into blocks for the caches and panels for the tiles. */
#pragma once

#include "tiles.h"

#define BLOCK_ROWS (256 * PER_WORD)          /* each block of rows rounds B anew */
#define BLOCK_VECTORS (2048 / sizeof(vec))   /* with BLOCK_ROWS, keeps a block of C near L2 */
#define MIN_USES_TO_PACK 16

INLINE ptrdiff_t most_vectors(const bool sparse) { return sparse ? SPARSE_VECTORS : TILE_VECTORS; }
INLINE ptrdiff_t most_depth(const bool sparse) { return sparse ? SPARSE_DEPTH : PANEL_DEPTH; }

/* Constant sizes make the loops short, so that the CPU waits for many lines of B at once. */
INLINE ptrdiff_t pack_panel(const fm_product *job, const bool sparse, ptrdiff_t depth, ptrdiff_t k,
                            ptrdiff_t left, ptrdiff_t n) {
    const ptrdiff_t full_k = most_depth(sparse), full_n = most_vectors(sparse) * LANES;
    if (n != full_n) return pack_b(job, depth, k, left, n, sparse);
    if (k != full_k) return pack_b(job, depth, k, left, full_n, sparse);
    return pack_b(job, depth, full_k, left, full_n, sparse);
}

/* Multiplies rows `top`... of A by B's block of p.k rows from `depth` and columns left..right, in
 * panels of nearly equal width. */
INLINE void multiply_block(const fm_product *job, const bool sparse, panel p, ptrdiff_t top,
                           ptrdiff_t depth, ptrdiff_t left, ptrdiff_t right, bool packed) {
    const ptrdiff_t widest = most_vectors(sparse);
    real bias[SPARSE_VECTORS * LANES];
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
            /* Adding zero flushes a subnormal and a minus zero, as a dense tile's zeros would. */
            const real *const given = job->bias;
            for (ptrdiff_t j = 0; j < n; j += LANES)
                store(bias + j, given ? load_some(given + left + j, n - j) + splat(0) : splat(0));
            p.start = bias, p.ld_start = 0;
        }
        if (packed)
            p.b = job->pack, p.ldb = pack_panel(job, sparse, depth, p.k, left, n);
        else
            p.b = (const real *)job->b + depth * job->ldb + left, p.ldb = job->ldb;
        if (p.starts && p.k < job->k) pack_b(job, p.k, job->k - p.k, left, n, sparse);
        (!sparse ? dense_tiles : p.starts ? compressed_tiles : sparse_tiles)(vectors, &p);
        left += n, remaining -= vectors;
    }
}

/* Packing aligns a panel and stops its rows evicting each other, but pays only with reuse. */
INLINE bool is_worth_packing(const fm_product *job, const bool sparse) {
    const bool has_tail = readable_rows(job) < job->k; /* which would take its own pass over C */
    if ((double)job->m * (sparse ? job->density : 1) < MIN_USES_TO_PACK) return false;
    if (!sparse && job->m < PACK_ROWS) return has_tail && job->k <= 2 * job->m;
    /* Aligned rows need packing only for one-row tiles, and only if they lie far apart. */
    const bool is_aligned = job->ldb % LANES == 0 && (uintptr_t)job->b % sizeof(vec) == 0;
    if (job->b_layout == FM_B_PADDED || (sparse && is_aligned))
        return sparse && job->ldb > ROW_VECTORS * LANES * 3 / 2;
    return job->k * job->ldb * REAL_BYTES > FM_PACK_BYTES / 2 || has_tail;
}

INLINE void blocked_product(const fm_product *job, const bool sparse) {
    const ptrdiff_t in_place = is_worth_packing(job, sparse) ? 0 : readable_rows(job);
    const ptrdiff_t blocks = (vectors_in(job->n) + BLOCK_VECTORS - 1) / BLOCK_VECTORS;
    const ptrdiff_t width = (vectors_in(job->n) + blocks - 1) / blocks * LANES;
    uint64_t nonzeros[BLOCK_ROWS + 1];
    panel p = {.ldc = job->ldc, .nonzeros = nonzeros};
    for (ptrdiff_t top = 0; top < job->m; top += BLOCK_ROWS)
        for (ptrdiff_t left = 0; left < job->n; left += width)
            for (ptrdiff_t depth = 0; depth < job->k; depth += p.k) {
                const bool packed = depth >= in_place;
                p.m = MIN(BLOCK_ROWS, job->m - top);
                p.k = MIN(most_depth(sparse), (packed ? job->k : in_place) - depth);
                fm_operand a = {(const real *)job->a + top * job->a_row + depth * job->a_step,
                                job->a_row, job->a_step};
                /* Only the few rows after `in_place` can start inside a vector. */
                const int skew = (int)((size_t)depth % LANES);
                a = sparse ? nonzeros_of_a(job, a, p.m, p.k, skew, nonzeros)
                           : words_of_a(job, a, p.m, p.k);
                nonzeros[p.m] = 0;
                p.a = a.data, p.a_row = a.row, p.a_step = a.step;
                multiply_block(job, sparse, p, top, depth, left, MIN(left + width, job->n), packed);
            }
}
