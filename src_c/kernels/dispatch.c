/* Chooses a kernel table for the CPU that we run on. */
#include "kernels.h"
#include "platform.h"

extern const fm_kernels fm_baseline_f32, fm_baseline_f64;

#if FM_HAS_X86_VARIANTS
extern const fm_kernels fm_avx2_f32, fm_avx2_f64, fm_avx512_f32, fm_avx512_f64;
#endif

fm_isa fm_best_isa(void) {
#if FM_HAS_X86_VARIANTS
    /* These builtins also check that the operating system saves the wide registers. */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                       __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")
                   ? FM_AVX512
                   : FM_AVX2;
#endif
    return FM_BASELINE;
}

const fm_kernels *fm_kernel_table(fm_isa isa, int is_double) {
    static const fm_kernels *const tables[][2] = {
        {&fm_baseline_f32, &fm_baseline_f64},
#if FM_HAS_X86_VARIANTS
        {&fm_avx2_f32, &fm_avx2_f64},
        {&fm_avx512_f32, &fm_avx512_f64},
#endif
    };
    return tables[isa][is_double != 0];
}
