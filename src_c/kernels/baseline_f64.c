#define VECTOR_BYTES 16
#define REAL_BYTES 8
#define TABLE fm_baseline_f64
#include "table.h"
