/* Which instruction sets this compiler and architecture get. */
#pragma once

#if defined(FM_PLAIN_C) || !(defined(__GNUC__) || defined(__clang__))
#define BASELINE_HEADER "vectors/plain.h"
#elif defined(__aarch64__)
#define BASELINE_HEADER "vectors/neon.h"
#define FM_HAS_NEON 1
#elif defined(__x86_64__)
#define BASELINE_HEADER "vectors/sse2.h"
/* On Windows, GCC does not align the stack for wide vectors, and clang-cl before 19 hides their
 * intrinsics. */
#if !defined(_WIN32) || (defined(__clang__) && (!defined(_MSC_VER) || __clang_major__ >= 19))
#define FM_HAS_X86_VARIANTS 1
#endif
#else
#define BASELINE_HEADER "vectors/plain.h"
#endif

#ifndef FM_HAS_NEON
#define FM_HAS_NEON 0
#endif
