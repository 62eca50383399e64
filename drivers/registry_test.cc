#include "drivers/registry.h"

#include "testing/status_matchers.h"

namespace wireup {
namespace {

struct Greeter {
  std::string greeting;
};

std::unique_ptr<Greeter> CreateGreeter() { return std::make_unique<Greeter>(Greeter{"hello"}); }

const Registrar<Greeter> kRegistrar({.name = "polite", .create = CreateGreeter});

TEST(RegistryTest, FindsADriverThatRegisteredItself) {
  ASSERT_OK_AND_ASSIGN(const auto registration, Registry<Greeter>::Global().Find("polite"));
  EXPECT_EQ(registration.create()->greeting, "hello");
}

TEST(RegistryTest, AnUnknownNameListsTheKnownOnes) {
  Registry<Greeter> registry;
  EXPECT_THAT(registry.Find("c"), FailsWith("known drivers: none"));
  registry.Add({.name = "b"});
  registry.Add({.name = "a"});
  EXPECT_THAT(registry.Find("c"), FailsWith("no driver is named \"c\"; known drivers: a, b"));
}

TEST(RegistryTest, ReportsADuplicateAndServesTheOthers) {
  Registry<Greeter> registry;
  for (const char* name : {"a", "b", "a"}) registry.Add({.name = name});
  EXPECT_THAT(registry.Find("a"), FailsWith("2 drivers are registered under the name \"a\""));
  EXPECT_OK(registry.Find("b"));
}

}  // namespace
}  // namespace wireup
