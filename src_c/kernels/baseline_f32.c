#define VECTOR_BYTES 16
#define REAL_BYTES 4
#define TABLE fm_baseline_f32
#include "table.h"
