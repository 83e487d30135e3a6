/* What the x86 instruction sets share. X86(name) is an intrinsic for their width and dtype. */
#include <immintrin.h>

/* From here to END_TARGET, functions are compiled for the CPU features in TARGET. */
#ifdef __clang__
#define BEGIN_TARGET(features) \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif
BEGIN_TARGET(TARGET)

#include "gnu.h"

INLINE vec at_least(vec bound, vec x) { return X86(max)(bound, x); }
INLINE vec at_most(vec bound, vec x) { return X86(min)(bound, x); }
INLINE vec square_root(vec x) { return X86(sqrt)(x); }
