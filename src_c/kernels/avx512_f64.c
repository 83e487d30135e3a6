#define X86_ONLY
#define VECTOR_HEADER "vectors/avx512.h"
#define REAL_BYTES 8
#define TABLE fm_avx512_f64
#include "table.h"
