#define X86_ONLY
#define VECTOR_HEADER "vectors/avx512.h"
#define REAL_BYTES 4
#define TABLE fm_avx512_f32
#include "table.h"
