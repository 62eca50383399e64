// The main of every test that needs root.

#include <unistd.h>

#include <cstdlib>
#include <iostream>

#include "gtest/gtest.h"

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  if (geteuid() == 0) return RUN_ALL_TESTS();
  const char* ci = std::getenv("CI");
  const bool required = ci != nullptr && std::string(ci) == "true";
  std::cerr << (required ? "[  FAILED  ] " : "[  SKIPPED ] ") << argv[0]
            << " needs root to make namespaces, so NONE of its tests ran.\n";
  return required ? EXIT_FAILURE : EXIT_SUCCESS;
}
