/* Reads the user's data into blocks, whatever its dtype, by rows or by columns. */
#pragma once

#include "blocks.h"

#define PREFETCH_BYTES 2048

INLINE real from_half(uint16_t half) {
    const int exponent = half >> 10 & 31, fraction = half & 1023;
    const int64_t units = exponent ? (int64_t)(fraction | 1024) << (exponent - 1) : fraction;
    const real magnitude = (real)units * (real)0x1p-24;
    return exponent == 31 ? (real)NAN : half >> 15 ? -magnitude : magnitude;
}

/* Converts `count` values. Returns zero bits if all are finite, since only then is x - x zero. */
INLINE vec_bits convert(const fm_source_type type, const void *restrict from, ptrdiff_t count,
                        real *restrict to) {
    vec_bits poison = splat_bits(0);
    if (LANES > 1 && type <= FM_FLOAT64 && count >= LANES) {
        for (ptrdiff_t next = 0; next < count; next += LANES) {
            const ptrdiff_t j = MIN(next, count - LANES);
            const vec x = type == FM_FLOAT32 ? load_floats((const float *)from + j)
                                             : load_doubles((const double *)from + j);
            store(to + j, x);
            poison |= to_bits(x - x);
        }
        return poison;
    }
#ifdef HAS_MASKED_ACCESS
    if (type == BY_DTYPE(FM_FLOAT32, FM_FLOAT64)) {
        const vec x = load_masked(from, count);
        store_masked(to, count, x);
        return to_bits(x - x);
    }
#endif
    switch (type) {
#define CASE(name, source, expression) \
    case name: \
        for (ptrdiff_t j = 0; j < count; j++) { \
            const source x = ((const source *)from)[j]; \
            to[j] = (real)(expression); \
            if (name <= FM_FLOAT16) poison |= to_bits(splat(to[j] - to[j])); \
        } \
        break;
        CASE(FM_FLOAT32, float, x) CASE(FM_FLOAT64, double, x)
        CASE(FM_FLOAT16, uint16_t, from_half(x)) CASE(FM_BOOL, uint8_t, x != 0)
        CASE(FM_UINT8, uint8_t, x) CASE(FM_UINT16, uint16_t, x)
        CASE(FM_UINT32, uint32_t, x) CASE(FM_UINT64, uint64_t, x)
        CASE(FM_INT8, int8_t, x) CASE(FM_INT16, int16_t, x)
        CASE(FM_INT32, int32_t, x) CASE(FM_INT64, int64_t, x)
#undef CASE
    }
    return poison;
}

/* Copies the given rows of the source into `to`, which needs padding only with a base. Returns
 * whether every value is finite. */
static int gather(fm_source source, const ptrdiff_t *rows, fm_block to) {
    /* Shuffled rows defeat the hardware's prefetcher, so ask for the start of later ones. */
    const ptrdiff_t bytes = MIN(to.cols * source.itemsize, PREFETCH_BYTES);
    const ptrdiff_t ahead = PREFETCH_BYTES / (bytes + 64) + 1;
    vec_bits poison = splat_bits(0);
    for (ptrdiff_t i = -MIN(ahead, to.rows), later = 0; i < to.rows; i++, later++) {
        if (later > 0 && later < to.rows && rows[later] != rows[later - 1] + 1) {
            const char *const row = source.data + rows[later] * source.stride;
            for (ptrdiff_t at = 0; at < bytes; at += 64) PREFETCH(row + at);
            PREFETCH(row + bytes - 1);
        }
        if (i < 0) continue;
        real *const row = row_of(to, i);
        poison |= convert(source.type, source.data + rows[i] * source.stride, to.cols, row);
        for (ptrdiff_t j = 0; source.base && j < to.cols; j += LANES)
            store(row + j, load(row + j) - load((const real *)source.base + j));
    }
    return !nonzero_lanes(from_bits(poison));
}

/* Asks for the start of some memory that will soon be read. */
static void prefetch(const void *from, ptrdiff_t bytes) {
    for (ptrdiff_t at = 0; at < MIN(bytes, PREFETCH_BYTES) + 63; at += 64)
        PREFETCH((const char *)from + at);
}

#define COLUMN_ROWS 256 /* LANES columns of so many rows fit FM_PACK_BYTES */

/* The same for rows from `first` on, where each of the columns is a contiguous source. */
static int gather_columns(const fm_source *columns, ptrdiff_t first, const void *base, fm_block to,
                          void *scratch) {
    real(*const lines)[COLUMN_ROWS + LANES] = scratch;
    vec_bits poison = splat_bits(0);
    for (ptrdiff_t top = 0; top < to.rows; top += COLUMN_ROWS)
        for (ptrdiff_t j = 0; j < to.cols; j += LANES) {
            const ptrdiff_t rows = MIN(COLUMN_ROWS, to.rows - top), cols = MIN(LANES, to.cols - j);
            for (ptrdiff_t c = 0; c < cols; c++) {
                /* Columns lie too far apart for the hardware's prefetcher. */
                const fm_source *const now = &columns[j + c];
                const fm_source *const later = &columns[MIN(j + c + 8, to.cols - 1)];
                prefetch(later->data + (first + top) * later->itemsize, rows * later->itemsize);
                poison |=
                    convert(now->type, now->data + (first + top) * now->itemsize, rows, lines[c]);
            }
            const vec offset = base ? load((const real *)base + j) : splat(0);
            for (ptrdiff_t i = 0; i < rows; i += LANES) {
                vec square[LANES];
                UNROLL for (int c = 0; c < LANES; c++) square[c] = load(lines[c] + i);
                transpose(square);
                UNROLL for (int r = 0; r < LANES; r++)
                    if (i + r < rows) store(row_of(to, top + i + r) + j, square[r] - offset);
            }
        }
    return !nonzero_lanes(from_bits(poison));
}

/* The share of the block's values, after its first row, that repeat a non-zero one above them. */
static double repeat_share(fm_block block) {
    vec count = splat(0);
    for (ptrdiff_t i = 1; i < block.rows; i++)
        for (ptrdiff_t j = 0; j < block.cols; j += LANES) {
            const vec x = load(row_of(block, i) + j), above = load(row_of(block, i - 1) + j);
            const mask repeats = (x == above) & (x != splat(0)) & lanes_below(block.cols - j);
            count += only_if(repeats, splat(1));
        }
    return sum_lanes(count) / (double)((block.rows - 1) * block.cols);
}

#define CANDIDATES 16
/* Subtracting a larger value could cost the other rows their precision. A standardised column's
 * commonest value is far smaller. */
#define MAX_BASE 4
#define MIN_GAIN 0.06

/* Sets base (cols,), padded, to each column's commonest value, or to zero where that gains little.
 * Returns the share of the block's values that differ from it, or 1 if about as few differ from
 * zero. The block has at least CANDIDATES rows. */
static double find_base(fm_block block, void *base) {
    vec equal = splat(0), zeros = splat(0);
    for (ptrdiff_t j = 0; j < block.cols; j += LANES) {
        vec best = splat(0), most = splat(0);
        for (ptrdiff_t c = -1; c < CANDIDATES; c++) {
            const vec x = c < 0 ? splat(0) : load(row_of(block, c * block.rows / CANDIDATES) + j);
            vec count = splat(0);
            for (ptrdiff_t i = 0; i < block.rows; i++)
                count += only_if(load(row_of(block, i) + j) == x, splat(1));
            if (c < 0) zeros += only_if(lanes_below(block.cols - j), count);
            const mask wins =
                (count > most) & (count > splat(2)) & (absolute(x) <= splat(MAX_BASE));
            best = choose(wins, x, best), most = choose(wins, count, most);
        }
        store((real *)base + j, only_if(lanes_below(block.cols - j), best));
        equal += only_if(lanes_below(block.cols - j), most);
    }
    const double size = (double)(block.rows * block.cols);
    return sum_lanes(equal - zeros) < MIN_GAIN * size ? 1 : 1 - sum_lanes(equal) / size;
}
