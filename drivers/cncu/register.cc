#include <memory>

#include "drivers/cncu/driver.h"
#include "drivers/registry.h"

namespace wireup::cncu {
namespace {

std::unique_ptr<ContainerDriver> Create() { return std::make_unique<CncuDriver>(Clock::Real()); }

const Registrar<ContainerDriver> kRegistrar({.name = "cncu", .create = Create});

}  // namespace
}  // namespace wireup::cncu
