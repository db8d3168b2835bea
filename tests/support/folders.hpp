#pragma once

#include <string>

/// Where a file or folder of the repository is, given its path from the root.
std::string in_repository(const std::string& path);

/// The same for the build folder, or the copy of it from which the test runs.
std::string in_build(const std::string& path);
