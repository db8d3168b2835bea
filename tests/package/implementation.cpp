// The one file that compiles the library, in a project without CMake.
#include <smelt/implementation.hpp>
