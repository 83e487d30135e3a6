#define VECTOR_BYTES 64
#define REAL_BYTES 8
#define TABLE fm_avx512_f64
#include "table.h"
