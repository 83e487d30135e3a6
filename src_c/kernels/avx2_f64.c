#define X86_ONLY
#define VECTOR_HEADER "vectors/avx2.h"
#define REAL_BYTES 8
#define TABLE fm_avx2_f64
#include "table.h"
