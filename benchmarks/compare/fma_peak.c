/* Independent chains of float32 multiply-adds on the widest vectors of this CPU. */
#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif

typedef float vector __attribute__((vector_size(4 * LANES)));

/* Returns the floating-point operations done. */
double multiply_add(int rounds) {
    volatile vector opaque = (vector){0} + 0.5f; /* hides the values from the optimiser */
    vector factor = opaque, term = opaque, chains[CHAINS];
    for (int i = 0; i < CHAINS; i++) chains[i] = opaque;
    for (int round = 0; round < rounds; round++) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++) chains[i] = chains[i] * factor + term;
    }
    for (int i = 0; i < CHAINS; i++) opaque = chains[i];
    return 2.0 * LANES * CHAINS * rounds;
}
