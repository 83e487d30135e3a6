/* Moving and combining blocks: results out, sums and products by element. */
#pragma once

#include "maths.h"

INLINE real *row_of(fm_block block, ptrdiff_t i) { return (real *)block.data + i * block.ld; }

/* The largest magnitude in the block, or infinity if a value is not finite. A block whose `ld` is
 * zero is one row without padding. */
static double peak(fm_block block) {
    const ptrdiff_t whole = block.cols / LANES * LANES;
    const mask inside = lanes_below(block.cols - whole);
    vec largest = splat(0);
    vec_bits poison = splat_bits(0);
    for (ptrdiff_t i = 0; i < block.rows; i++) {
        const real *const row = row_of(block, i);
        for (ptrdiff_t j = 0; j < block.cols; j += LANES) {
            const vec x = j < whole  ? load(row + j)
                          : block.ld ? only_if(inside, load(row + j))
                                     : load_some(row + j, block.cols - j);
            largest = at_least(largest, absolute(x));
            poison |= to_bits(x - x);
        }
    }
    return nonzero_lanes(from_bits(poison)) ? INFINITY : max_lanes(largest);
}

/* The Euclidean norm of unpadded values, which bounds their peak and is quicker to find. */
static double norm(const void *values, ptrdiff_t count) {
    const real *const from = values;
    vec sums[4] = {splat(0), splat(0), splat(0), splat(0)};
    ptrdiff_t j = 0;
    for (; j + 4 * LANES <= count; j += 4 * LANES)
        UNROLL for (int v = 0; v < 4; v++)
            sums[v] = fmadd(load(from + j + v * LANES), load(from + j + v * LANES), sums[v]);
    for (; j < count; j += LANES) {
        const vec x = load_some(from + j, count - j);
        sums[0] = fmadd(x, x, sums[0]);
    }
    return sqrt(sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3])));
}

/* Writes the block as a contiguous (rows, cols) array, which may start at the block itself. */
static void unpad(fm_block block, void *destination) {
    real *to = destination;
    real *const end = to + block.rows * block.cols;
    for (ptrdiff_t i = 0; i < block.rows; i++, to += block.cols) {
        const real *const from = row_of(block, i);
        if (end - to < block.cols + LANES)
            memmove(to, from, (size_t)block.cols * sizeof(real));
        else /* the next row overwrites what spills over */
            for (ptrdiff_t j = 0; j < block.cols; j += LANES) store(to + j, load(from + j));
    }
}

/* Sets every row to `row`, (cols,) and unpadded, or to zero if that is null. */
static void fill(fm_block block, const void *row) {
    const real *const from = row;
    const ptrdiff_t whole = block.cols / LANES * LANES;
    const vec rest = from ? load_some(from + whole, block.cols - whole) : splat(0);
    for (ptrdiff_t i = 0; i < block.rows; i++) {
        real *const to = row_of(block, i);
        for (ptrdiff_t j = 0; j < whole; j += LANES) store(to + j, from ? load(from + j) : rest);
        if (whole < block.cols) store(to + whole, rest);
    }
}

/* sum = a + b. */
static void add(fm_block sum, fm_block a, fm_block b) {
    for (ptrdiff_t i = 0; i < sum.rows; i++)
        for (ptrdiff_t j = 0; j < sum.cols; j += LANES)
            store(row_of(sum, i) + j, load(row_of(a, i) + j) + load(row_of(b, i) + j));
}

/* sums (cols,) (+)= the block's rows. */
static void sum_rows(void *sums, fm_block block, int accumulate) {
    for (ptrdiff_t j = 0; j < block.cols; j += LANES) {
        vec sum = accumulate ? load((real *)sums + j) : splat(0);
        ptrdiff_t i = 0;
#define TERM(offset) load(row_of(block, i + offset) + j)
        for (; i + 4 <= block.rows; i += 4) sum += (TERM(0) + TERM(1)) + (TERM(2) + TERM(3));
        for (; i < block.rows; i++) sum += TERM(0);
#undef TERM
        store((real *)sums + j, sum);
    }
}

/* block *= factors, which have the same stride. */
static void multiply(fm_block block, const void *factors) {
    for (ptrdiff_t i = 0; i < block.rows; i++) {
        real *const row = row_of(block, i);
        const real *const by = (const real *)factors + i * block.ld;
        for (ptrdiff_t j = 0; j < block.cols; j += LANES)
            store(row + j, load(row + j) * load(by + j));
    }
}

/* Zeroes the block where `signs`, which has the same stride, is not positive. With the block's own
 * signs this is ReLU, and with a level's values it is ReLU's backward pass. NaN passes through. */
static void rectify(fm_block block, const void *signs) {
    for (ptrdiff_t at = 0; at < block.rows * block.ld; at += block.ld)
        for (ptrdiff_t j = at; j < at + block.cols; j += LANES) {
            real *const x = (real *)block.data + j;
            store(x, rectified(load(x), load((const real *)signs + j)));
        }
}

/* to[places[i]] = from[i]. */
static void scatter(const void *from, const int64_t *places, ptrdiff_t count, void *to) {
    for (ptrdiff_t i = 0; i < count; i++) ((real *)to)[places[i]] = ((const real *)from)[i];
}

/* Turns each row's one logit z into the two classes' logits, -z and z. */
static void mirror(fm_block block) {
    for (ptrdiff_t i = 0; i < block.rows; i++) {
        real *const row = row_of(block, i);
        row[1] = row[0];
        row[0] = -row[0];
    }
}
