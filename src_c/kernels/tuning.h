/* Every constant that suits one instruction set better than another, a row for each.
 *
 * A register tile has at most `sums` sums, in rows of `vectors`. A one-row tile has at most `row`
 * vectors, and 64 rows of it must fit FM_PACK_BYTES. A dense panel is `depth` rows of B, which
 * fill half of L1, and is worth packing for `pack` rows of A or more. These are for reals, and
 * operands/bfloat16.h scales them. kernels.h explains the other columns. */
#pragma once

#include "vector.h"

#define TUNE(sums, vectors, row, depth, pack, ...) \
    enum { TILE_SUMS = sums, TILE_VECTORS = vectors, ROW_VECTORS = row, DENSE_DEPTH = depth }; \
    enum { PACK_ROWS = pack }; \
    static const fm_tuning tuning = { \
        __VA_ARGS__, .fused_vectors = 8, .l1_bytes = 16 << 10, .l2_bytes = 256 << 10, \
        .block_row_bytes = 2048, .chunk_rows = 512, .task_rows = 128, .heavy_bytes = 128 << 10, \
        .shard_bytes = 1 << 20};

/*   tiles                           BLAS                multiply-add
     sums vectors row depth pack     gain rows units     ns  latency dense sparse */
#if defined(FM_ISA_AVX512)
TUNE(  24,      4,  8,   64, 128,       1, 256, 4096,  0.16,    2.8, 0.55,  0.65)
#elif defined(FM_ISA_AVX2)
TUNE(  12,      3, 13,  128,  16,       1, 256, 1024,  0.16,    4.5, 0.55,  0.65)
#elif defined(FM_ISA_NEON)
TUNE(  24,      4, 13,  128,  16,       1, 256, 1024,  0.16,    4.0, 0.4,   0.5)
#elif defined(FM_ISA_SSE2)
TUNE(   9,      3, 13,  128,  16,       2,  32,   32,  0.16,    4.5, 0.55,  0.65)
#elif defined(FM_ISA_PLAIN)
TUNE(   9,      3, 13,  128,  16,      24,  32,   32,  0.16,    4.5, 0.55,  0.65)
#endif
