// Deleted functions that say why. Unlike a static_assert, a deletion can be seen by `requires`, and the compiler
// reports it at the user's line, with no trail of instantiations before it.
#pragma once

namespace smelt::core {

/// GCC's deletions take no message, but it prints a template's arguments.
struct Reason {
  char text[200];
};

/// What such a function returns. Clang goes on after a deleted call, unless its type is incomplete.
struct Refused;
#if defined(__clang__) && __clang_major__ < 15
struct Refused {};  // which these do not allow
#endif

}  // namespace smelt::core

// clang-format off
#if defined(__clang__) && defined(__cpp_deleted_function)
#define SMELT_REASON(why) ::smelt::core::Reason...
#define SMELT_DELETE(why)                                                                     \
  _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wc++26-extensions\"") \
  delete(why) _Pragma("clang diagnostic pop")
#else
#define SMELT_REASON(why) ::smelt::core::Reason mistake = ::smelt::core::Reason{why}
#define SMELT_DELETE(why) delete
#endif
// clang-format on

/// Declares a deleted function. It is a template, so it loses every tie with a plain function.
#define SMELT_REFUSE(why, ...) \
  template <SMELT_REASON(why)> \
  __VA_ARGS__ = SMELT_DELETE(why)
