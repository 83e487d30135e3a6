/* The blocked products once more, with operands rounded to bfloat16 and sums in float32. */
#include "kernels.h"
#include "platform.h"

#if FM_HAS_X86_VARIANTS
#define VECTOR_HEADER "vectors/avx512.h"
#define REAL_BYTES 4
#include "vector.h"
END_TARGET
BEGIN_TARGET(BFLOAT16_FEATURES)
#define OPERAND_HEADER "operands/bfloat16.h"
#include "blocking.h"

_Static_assert(PANEL_DEPTH / PER_WORD * TILE_VECTORS * sizeof(vec) <= FM_PACK_BYTES, "dense B");
_Static_assert(SPARSE_DEPTH * SPARSE_VECTORS / PER_WORD * sizeof(vec) <= FM_PACK_BYTES, "sparse B");
_Static_assert(BLOCK_ROWS * (PANEL_DEPTH / PER_WORD + LANES) * REAL_BYTES <= FM_ROUNDED_A_BYTES,
               "A, with its padding");

void fm_bfloat16_product(const fm_product *job, int skip_zeros) {
    if (skip_zeros)
        blocked_product(job, true);
    else
        blocked_product(job, false);
}
END_TARGET
#else
/* Never called, as fm_has_fast_bfloat16 is false. */
void fm_bfloat16_product(const fm_product *job, int skip_zeros) { (void)job, (void)skip_zeros; }
#endif
