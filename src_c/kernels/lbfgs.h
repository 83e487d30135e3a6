/* L-BFGS's two passes, each over entries `start` to `start + size - 1` of several long vectors.
 * Those come from memory, so each pass prefetches. */
#pragma once

#include "tiles.h"

#define STRIDE_VECTORS 4
#define STRIDE (STRIDE_VECTORS * LANES)

INLINE void prefetch_stride(const real *from) {
    UNROLL for (int byte = 0; byte < STRIDE * REAL_BYTES; byte += 64)
        PREFETCH((const char *)from + byte);
}

/* Writes the sum of factors[i] * vectors[i] to `size` reals, which may be those of a term. */
static void combine_vectors(const void *const *vectors, const double *factors, int count,
                            ptrdiff_t start, ptrdiff_t size, void *result) {
    real *out = result;
    ptrdiff_t j = 0;
    for (; j + STRIDE <= size; j += STRIDE) {
        vec sums[STRIDE_VECTORS];
        UNROLL for (int v = 0; v < STRIDE_VECTORS; v++) sums[v] = splat(0);
        for (int i = 0; i < count; i++) {
            const real *from = (const real *)vectors[i] + start + j;
            prefetch_stride(from + 512 / REAL_BYTES);
            add_scaled_row(STRIDE_VECTORS, sums, (real)factors[i], from);
        }
        UNROLL for (int v = 0; v < STRIDE_VECTORS; v++) store(out + j + v * LANES, sums[v]);
    }
    for (; j < size; j++) {
        real sum = 0;
        for (int i = 0; i < count; i++)
            sum += (real)factors[i] * ((const real *)vectors[i])[start + j];
        out[j] = sum;
    }
}

static double dot_in_float64(const real *a, const real *b, ptrdiff_t size) {
    double sum = 0;
    for (ptrdiff_t j = 0; j < size; j++) sum += (double)a[j] * b[j];
    return sum;
}

/* Sets products[i] to the inner product of vectors[i] and `other`. */
static void project_vectors(const void *const *vectors, const void *other, int count,
                            ptrdiff_t start, ptrdiff_t size, double *products) {
    const real *x = (const real *)other + start;
    const ptrdiff_t whole = size - size % STRIDE;
    for (int i = 0; i < count; i++) {
        const real *row = (const real *)vectors[i] + start;
        const real *next = i + 1 < count ? (const real *)vectors[i + 1] + start
                                         : (const real *)vectors[0] + start + size;
        vec sums[STRIDE_VECTORS];
        UNROLL for (int v = 0; v < STRIDE_VECTORS; v++) sums[v] = splat(0);
        for (ptrdiff_t j = 0; j < whole; j += STRIDE) {
            prefetch_stride(next + j);
            UNROLL for (int v = 0; v < STRIDE_VECTORS; v++)
                sums[v] = fmadd(load(row + j + v * LANES), load(x + j + v * LANES), sums[v]);
        }
        const real sum = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
        const ptrdiff_t done = isfinite(sum) ? whole : 0; /* float32 may have overflowed */
        products[i] = (done ? sum : 0) + dot_in_float64(row + done, x + done, size - done);
    }
}
