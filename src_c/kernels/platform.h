/* Which instruction sets this compiler and architecture get. */
#pragma once

#if defined(FM_PLAIN_C) || !defined(__GNUC__) || !(defined(__x86_64__) || defined(__aarch64__))
#define BASELINE_HEADER "vectors/plain.h"
#elif defined(__aarch64__)
#define BASELINE_HEADER "vectors/neon.h"
#else
#define BASELINE_HEADER "vectors/sse2.h"
#define FM_HAS_X86_VARIANTS 1
#endif
