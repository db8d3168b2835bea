// How the library is built. Each x.hpp includes its definitions from x.ipp, unless SMELT_COMPILED says that the
// program links them from smelt::compiled.
#pragma once

#ifdef SMELT_COMPILED
#define SMELT_INLINE
#else
#define SMELT_INLINE inline
#endif
