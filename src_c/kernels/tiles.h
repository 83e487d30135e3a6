/* Register tiles: the innermost loops of the matrix products.
 *
 * Every element of C is one chain of multiply-adds in the order of k. Its bits therefore depend
 * neither on the tile, the blocking or the thread that computes it, nor on whether zeros are
 * skipped, except that a sum which underflows may be a zero of either sign.
 *
 * The operands' type is apart from the sums'. A word has the size of a real and holds PER_WORD
 * operands: neighbours along k, or neighbouring non-zeros. The header in operands/ says how to
 * multiply and to pack them, and how to find A's non-zeros. */
#pragma once

#include "maths.h"

#define SPARSE_DEPTH 64 /* of a panel whose zeros are skipped: one bit each in a uint64_t */

INLINE uint64_t low_bits(ptrdiff_t count) { return ~(uint64_t)0 >> (64 - count); }

#ifndef OPERAND_HEADER
#define OPERAND_HEADER "operands/reals.h"
#endif
#include OPERAND_HEADER

#define MAX_TILE_ROWS 8
enum { SPARSE_VECTORS = PER_WORD * ROW_VECTORS };

/* C (m, vectors * LANES) = start + A (m, k) B (k, vectors * LANES). */
typedef struct {
    ptrdiff_t m, k;
    const real *a, *b, *start;
    real *c;
    const real *rectifier;     /* null, C itself, or laid out like C */
    ptrdiff_t a_row, a_step, ldb, ld_start, ldc;
    const uint64_t *nonzeros;  /* (m + 1,), as it is read ahead: A's k <= 64 columns as bits, or: */
    const int64_t *starts;     /* A compressed by rows, */
    const int32_t *indices;
    const real *b_tail;        /* with B's rows from k on at this copy, (.., vectors * LANES) */
} panel;

INLINE void start_row(const int vectors, const real *start, vec *sums) {
    UNROLL for (int v = 0; v < vectors; v++) sums[v] = load(start + v * LANES);
}

/* Stores a tile's rows from row `top` of C on, as far as C goes. Pinning the addresses, here and
 * below, stops the compiler from keeping a counter on the stack for every row. */
INLINE void store_rows(const int height, const int vectors, const panel *p, ptrdiff_t top,
                       vec sums[][SPARSE_VECTORS]) {
#define STORE(value) \
    UNROLL for (int r = 0; r < height; r++, at += p->ldc) { \
        if (r && top + r >= p->m) break; \
        IN_REGISTER(at); \
        real *c = p->c + at; \
        IN_REGISTER(c); \
        UNROLL for (int v = 0; v < vectors; v++) store(c + v * LANES, value); \
    }
    ptrdiff_t at = top * p->ldc;
    if (!p->rectifier) {
        STORE(sums[r][v])
    } else if (p->rectifier == p->c) {
        STORE(at_least(splat(0), sums[r][v]))
    } else {
        STORE(rectified(sums[r][v], load(p->rectifier + at + v * LANES)))
    }
#undef STORE
}

INLINE void dense_tile(const int height, const int vectors, const panel *p, ptrdiff_t top) {
    vec sums[MAX_TILE_ROWS][SPARSE_VECTORS];
    const real *a[MAX_TILE_ROWS];
    const real *a_row = p->a + top * p->a_row, *start = p->start + top * p->ld_start;
    /* Rows past the end repeat the last one, so that two heights serve all. */
    UNROLL for (int r = 0; r < height; r++) {
        IN_REGISTER(a_row);
        IN_REGISTER(start);
        a[r] = a_row;
        start_row(vectors, start, sums[r]);
        if (top + r + 1 < p->m) a_row += p->a_row, start += p->ld_start;
    }
    ptrdiff_t at = 0;
    const real *const end = p->b + (p->k + PER_WORD - 1) / PER_WORD * p->ldb;
    for (const real *b = p->b; b != end; b += p->ldb, at += p->a_step) {
        vec row[TILE_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) {
            row[v] = load(b + v * LANES);
            LOAD_ONCE(row[v]);
        }
        UNROLL for (int r = 0; r < height; r++) {
            const vec x = splat(a[r][at]);
            UNROLL for (int v = 0; v < vectors; v++)
                sums[r][v] = multiply_add(x, row[v], sums[r][v]);
            if (height * vectors == TILE_SUMS)
                UNROLL for (int v = 0; v < vectors; v++) FINISH_HERE(sums[r][v]);
        }
    }
    store_rows(height, vectors, p, top, sums);
}

INLINE void dense_tiles_of(const int vectors, const panel p) {
    const int height = MIN(MAX_TILE_ROWS, TILE_SUMS / vectors);
    ptrdiff_t top = 0;
    for (; p.m - top > height / 2; top += height) dense_tile(height, vectors, &p, top);
    if (top < p.m) dense_tile(height / 2, vectors, &p, top);
}

/* sums += each operand of the word x times its row of B. */
INLINE void add_word_times_rows(const int vectors, vec *sums, real x,
                                const real *rows[PER_WORD]) {
    UNROLL for (int t = 0; t < PER_WORD; t++) IN_REGISTER(rows[t]);
    UNROLL for (int v = 0; v < vectors; v++)
        sums[v] = multiply_add(splat(x), words_of_rows(rows, v), sums[v]);
}

INLINE void add_scaled_row(const int vectors, vec *sums, real x, const real *row) {
    add_word_times_rows(vectors, sums, x, (const real *[PER_WORD]){row});
}

/* One row of C at a time, visiting only the non-zeros of A. */
INLINE void sparse_tiles_of(const int vectors, const panel p) {
    /* Rounded panels are always packed, so their stride is a constant. */
    const ptrdiff_t ldb = PER_WORD > 1 ? (vectors + PER_WORD - 1) / PER_WORD * LANES : p.ldb;
    const uint64_t last = (uint64_t)1 << (p.k - 1);
    /* With a row's bits read a turn early, the CPU finds the loop's end while it is still busy. */
    uint64_t next = p.nonzeros[0];
    for (ptrdiff_t i = 0; i < p.m; i++) {
        vec sums[SPARSE_VECTORS];
        uint64_t bits = next;
        next = p.nonzeros[i + 1];
        IN_REGISTER(next);
        start_row(vectors, p.start + i * p.ld_start, sums);
        for (const real *a = p.a + i * p.a_row; bits;) {
            /* Rounding has also moved the non-zeros together. */
            const real x = PER_WORD > 1 ? *a++ : a[lowest_bit(bits) * p.a_step];
            const real *rows[PER_WORD];
            /* If the non-zeros run out inside a word, zeros fill it, so any row of B will do. */
            UNROLL for (int t = 0; t < PER_WORD; t++, bits &= bits - 1)
                rows[t] = p.b + lowest_bit(t ? bits | last : bits) * ldb;
            add_word_times_rows(vectors, sums, x, rows);
        }
        store_rows(1, vectors, &p, i, &sums);
    }
}

/* The same for an A that is compressed by rows, which is never rounded. */
INLINE void compressed_tiles_of(const int vectors, const panel p) {
    for (ptrdiff_t i = 0; i < p.m; i++) {
        vec sums[SPARSE_VECTORS];
        start_row(vectors, p.start + i * p.ld_start, sums);
        for (int64_t at = p.starts[i]; at < p.starts[i + 1]; at++) {
            const ptrdiff_t k = p.indices[at];
            add_scaled_row(vectors, sums, p.a[at],
                           k < p.k ? p.b + k * p.ldb : p.b_tail + (k - p.k) * vectors * LANES);
        }
        store_rows(1, vectors, &p, i, &sums);
    }
}

/* A constant width lets the compiler keep the sums in registers, and a function of their own leaves
 * the tiles enough for their addresses. */
#define WIDTH(tiles, widest, n) case n: if (n <= widest) tiles(MIN(n, widest), *p); break;
#define FOUR_WIDTHS(tiles, widest, n) \
    WIDTH(tiles, widest, n + 1) WIDTH(tiles, widest, n + 2) \
    WIDTH(tiles, widest, n + 3) WIDTH(tiles, widest, n + 4)
#define FOR_ANY_WIDTH(tiles, widest) \
    OUT_OF_LINE void tiles(ptrdiff_t vectors, const panel *p) { \
        switch (vectors) { \
            FOUR_WIDTHS(tiles##_of, widest, 0) FOUR_WIDTHS(tiles##_of, widest, 4) \
            FOUR_WIDTHS(tiles##_of, widest, 8) FOUR_WIDTHS(tiles##_of, widest, 12) \
        } \
    }

FOR_ANY_WIDTH(dense_tiles, TILE_VECTORS)
FOR_ANY_WIDTH(sparse_tiles, SPARSE_VECTORS)
FOR_ANY_WIDTH(compressed_tiles, (PER_WORD == 1 ? SPARSE_VECTORS : 0))
