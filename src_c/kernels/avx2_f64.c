#define VECTOR_BYTES 32
#define REAL_BYTES 8
#define TABLE fm_avx2_f64
#include "table.h"
