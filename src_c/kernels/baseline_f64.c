#define VECTOR_HEADER BASELINE_HEADER
#define REAL_BYTES 8
#define TABLE fm_baseline_f64
#include "table.h"
