#pragma once

#include <string>

/// Where a file or folder of the repository is, given its path from the root.
std::string in_repository(const std::string& path);
