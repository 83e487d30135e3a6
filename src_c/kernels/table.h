/* Compiles every kernel for the VECTOR_HEADER and REAL_BYTES that a stub has defined. */
#include "kernels.h"
#include "platform.h"

#if FM_HAS_X86_VARIANTS || !defined(X86_ONLY)
#include "vector.h"
#include "exports.h"
#endif

#ifdef END_TARGET
END_TARGET
#endif
