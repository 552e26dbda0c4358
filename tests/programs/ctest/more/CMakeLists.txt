entry(in_a_subdirectory "test ! -f CMakeCache.txt")
