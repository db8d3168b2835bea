// Undoes push_options.hpp.

#if defined(__OPTIMIZE__) && !defined(__clang__) && !defined(__CUDACC__)
#pragma GCC pop_options
#endif
