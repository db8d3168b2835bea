// How the library is built. Each x.hpp includes its definitions from x.ipp, unless SMELT_COMPILED says that the
// program links them from smelt::compiled.
#pragma once

#ifdef SMELT_COMPILED
#define SMELT_INLINE
#else
// Inlining these definitions into each other would only slow the build.
#define SMELT_INLINE [[gnu::noinline]] inline
#endif
