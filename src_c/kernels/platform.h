/* Which variants of the kernels this compiler can build. */
#ifndef FASTMLP_PLATFORM_H
#define FASTMLP_PLATFORM_H

#if !defined(__GNUC__) && !defined(FM_PLAIN_C)
#define FM_PLAIN_C
#endif

#if defined(__x86_64__) && !defined(FM_PLAIN_C)
#define FM_HAS_X86_VARIANTS 1
#else
#define FM_HAS_X86_VARIANTS 0
#endif

#endif
