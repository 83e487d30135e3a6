/* Register tiles: the innermost loops of the matrix products.
 *
 * Every element of C is one chain of multiply-adds in the order of k. Its bits therefore depend
 * neither on the tile, the blocking or the thread that computes it, nor on whether zeros are
 * skipped.
 *
 * The operands' type is apart from the sums'. A word has the size of a real and holds PER_WORD
 * operands, and k counts words. The header in operands/ says how to multiply and to pack them. */
#pragma once

#include "maths.h"

#ifndef OPERAND_HEADER
#define OPERAND_HEADER "operands/reals.h"
#endif
#include OPERAND_HEADER

#define MAX_TILE_ROWS 8

/* C (m, vectors * LANES) = start + A (m, k) B (k, vectors * LANES). */
typedef struct {
    ptrdiff_t m, k;
    const real *a, *b, *start;
    real *c;
    const real *rectifier;     /* null, C itself, or laid out like C */
    ptrdiff_t a_row, a_step, ldb, ld_start, ldc;
    const uint64_t *nonzeros;  /* (m,) one bit for each of the k <= 64 columns of A, or: */
    const int64_t *starts;     /* A compressed by rows, */
    const int32_t *indices;
    const real *b_tail;        /* with B's rows from k on at this copy, (.., vectors * LANES) */
} panel;

INLINE void store_row(const int vectors, const panel *p, ptrdiff_t i, const vec *sums) {
    real *const c = p->c + i * p->ldc;
    if (!p->rectifier) {
        UNROLL for (int v = 0; v < vectors; v++) store(c + v * LANES, sums[v]);
    } else if (p->rectifier == p->c) {
        UNROLL for (int v = 0; v < vectors; v++) store(c + v * LANES, at_least(splat(0), sums[v]));
    } else {
        UNROLL for (int v = 0; v < vectors; v++)
            store(c + v * LANES, rectified(sums[v], load(p->rectifier + i * p->ldc + v * LANES)));
    }
}

INLINE void dense_tile(const int height, const int vectors, const panel *p, ptrdiff_t top) {
    vec sums[MAX_TILE_ROWS][TILE_VECTORS];
    const real *a[MAX_TILE_ROWS];
    /* Rows past the end repeat the last one, so that two heights serve all. */
    UNROLL for (int r = 0; r < height; r++) {
        const ptrdiff_t i = MIN(top + r, p->m - 1);
        a[r] = p->a + i * p->a_row;
        UNROLL for (int v = 0; v < vectors; v++)
            sums[r][v] = load(p->start + i * p->ld_start + v * LANES);
    }
    ptrdiff_t at = 0;
    for (const real *b = p->b, *end = b + p->k * p->ldb; b != end; b += p->ldb, at += p->a_step) {
        vec row[TILE_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) row[v] = load(b + v * LANES);
        UNROLL for (int r = 0; r < height; r++) {
            const vec x = splat(a[r][at]);
            UNROLL for (int v = 0; v < vectors; v++)
                sums[r][v] = multiply_add(x, row[v], sums[r][v]);
            if (height * vectors == TILE_SUMS)
                UNROLL for (int v = 0; v < vectors; v++) FINISH_HERE(sums[r][v]);
        }
    }
    UNROLL for (int r = 0; r < height; r++) store_row(vectors, p, MIN(top + r, p->m - 1), sums[r]);
}

INLINE void dense_tiles_of(const int vectors, const panel p) {
    const int height = MIN(MAX_TILE_ROWS, TILE_SUMS / vectors);
    ptrdiff_t top = 0;
    for (; p.m - top > height / 2; top += height) dense_tile(height, vectors, &p, top);
    if (top < p.m) dense_tile(height / 2, vectors, &p, top);
}

INLINE void add_scaled_row(const int vectors, vec *sums, real x, const real *row) {
    IN_REGISTER(row);
    UNROLL for (int v = 0; v < vectors; v++)
        sums[v] = multiply_add(splat(x), load(row + v * LANES), sums[v]);
}

/* One row of C at a time, visiting only the non-zeros of A. */
INLINE void sparse_tiles_of(const int vectors, const panel p) {
    for (ptrdiff_t i = 0; i < p.m; i++) {
        vec sums[ROW_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++)
            sums[v] = load(p.start + i * p.ld_start + v * LANES);
        if (p.starts) {
            for (int64_t at = p.starts[i]; at < p.starts[i + 1]; at++) {
                const ptrdiff_t k = p.indices[at];
                add_scaled_row(vectors, sums, p.a[at],
                               k < p.k ? p.b + k * p.ldb : p.b_tail + (k - p.k) * vectors * LANES);
            }
        } else {
            const real *const a = p.a + i * p.a_row;
            for (uint64_t bits = p.nonzeros[i]; bits; bits &= bits - 1) {
                const ptrdiff_t k = lowest_bit(bits);
                add_scaled_row(vectors, sums, a[k * p.a_step], p.b + k * p.ldb);
            }
        }
        store_row(vectors, &p, i, sums);
    }
}

/* A constant width lets the compiler keep the sums in registers. */
#define WIDTH(tiles, widest, n) case n: if (n <= widest) tiles(MIN(n, widest), *p); break;

static void dense_tiles(ptrdiff_t vectors, const panel *p) {
#define CASE(n) WIDTH(dense_tiles_of, TILE_VECTORS, n)
    switch (vectors) { CASE(1) CASE(2) CASE(3) CASE(4) }
#undef CASE
}

static void sparse_tiles(ptrdiff_t vectors, const panel *p) {
#define CASE(n) WIDTH(sparse_tiles_of, ROW_VECTORS, n)
    switch (vectors) {
        CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) CASE(10) CASE(11)
        CASE(12) CASE(13)
    }
#undef CASE
}
