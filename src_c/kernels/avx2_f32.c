#define VECTOR_BYTES 32
#define REAL_BYTES 4
#define TABLE fm_avx2_f32
#include "table.h"
