#define VECTOR_BYTES 64
#define REAL_BYTES 4
#define TABLE fm_avx512_f32
#include "table.h"
