#define X86_ONLY
#define VECTOR_HEADER "vectors/avx2.h"
#define REAL_BYTES 4
#define TABLE fm_avx2_f32
#include "table.h"
