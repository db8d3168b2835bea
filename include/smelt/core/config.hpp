// How the library is built. Each x.hpp includes its definitions from x.ipp, unless SMELT_COMPILED says that the
// program links them from smelt::compiled, or from the file that includes smelt/implementation.hpp.
#pragma once

#if defined(SMELT_COMPILED)
#define SMELT_INLINE
#elif defined(SMELT_EMIT_DEFINITIONS)
// They stay inline so that they merge, static variables included, with those of a file built without SMELT_COMPILED.
#define SMELT_INLINE [[gnu::used, gnu::noinline]] inline
#else
// Inlining these definitions into each other would only slow the build.
#define SMELT_INLINE [[gnu::noinline]] inline
#endif
