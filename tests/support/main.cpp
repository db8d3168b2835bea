// Catch2 v2 has no library that holds its main.
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
