/* Chooses a kernel table for the CPU that we run on. */
#include "kernels.h"
#include "platform.h"

extern const fm_kernels fm_baseline_f32, fm_baseline_f64;

#if FM_HAS_X86_VARIANTS
#include <cpuid.h>

extern const fm_kernels fm_avx2_f32, fm_avx2_f64, fm_avx512_f32, fm_avx512_f64;

/* The CPU is asked directly, as __builtin_cpu_supports needs a run-time library that zig and
 * clang-cl do not link. A leaf that the CPU lacks reads as zeros. */
typedef struct {
    unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

static cpuid_leaf cpuid(unsigned leaf, unsigned subleaf) {
    cpuid_leaf r = {0};
    __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
    return r;
}

static int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static fm_isa widest_isa(void) {
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xE6 };
    const unsigned features = cpuid(7, 0).ebx;
    unsigned saved; /* the registers that the operating system keeps for each thread */
    if (!has_all(cpuid(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA)) return FM_BASELINE;
    __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    if (!has_all(saved, YMM_STATE) || !has_all(features, bit_AVX2 | bit_BMI)) return FM_BASELINE;
    const unsigned avx512 = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
    return has_all(saved, ZMM_STATE) && has_all(features, avx512) ? FM_AVX512 : FM_AVX2;
}

fm_isa fm_best_isa(fm_isa cap) {
    const fm_isa widest = widest_isa();
    return cap < FM_AVX2 ? FM_BASELINE : cap < widest ? cap : widest;
}

/* Whether bfloat16 dot products exist and beat float32 multiply-adds. They have twice the peak on
 * AMD's Zen 4 and 5, but half of it on Intel's Sapphire Rapids. */
int fm_has_fast_bfloat16(void) {
    return widest_isa() == FM_AVX512 && cpuid(0, 0).ebx == signature_AMD_ebx &&
           has_all(cpuid(7, 1).eax, bit_AVX512BF16) && has_all(cpuid(7, 0).ecx, bit_AVX512VBMI2);
}
#else
fm_isa fm_best_isa(fm_isa cap) { return FM_HAS_NEON && cap >= FM_NEON ? FM_NEON : FM_BASELINE; }
int fm_has_fast_bfloat16(void) { return 0; }
#endif

const fm_kernels *fm_kernel_table(fm_isa isa, int is_double) {
    static const fm_kernels *const tables[][2] = {
        [FM_BASELINE] = {&fm_baseline_f32, &fm_baseline_f64},
        [FM_NEON] = {&fm_baseline_f32, &fm_baseline_f64}, /* the baseline of 64-bit Arm */
#if FM_HAS_X86_VARIANTS
        [FM_AVX2] = {&fm_avx2_f32, &fm_avx2_f64},
        [FM_AVX512] = {&fm_avx512_f32, &fm_avx512_f64},
#endif
    };
    return tables[isa][is_double != 0];
}
