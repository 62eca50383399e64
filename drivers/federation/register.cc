#include "drivers/federation/driver.h"

namespace wireup::federation {
namespace {

const Registrar<SwitchDriver> kRegistrar({.name = "federation",
                                          .create = [] { return NewFederationDriver(); }});

}  // namespace
}  // namespace wireup::federation
