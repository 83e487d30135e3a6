#define VECTOR_HEADER BASELINE_HEADER
#define REAL_BYTES 4
#define TABLE fm_baseline_f32
#include "table.h"
