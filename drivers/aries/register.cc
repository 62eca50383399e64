#include "drivers/aries/driver.h"

namespace wireup::aries {
namespace {

const Registrar<SwitchDriver> kRegistrar({.name = "cray_aries",
                                          .create = [] { return NewAriesDriver(); }});

}  // namespace
}  // namespace wireup::aries
