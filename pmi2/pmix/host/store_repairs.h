// libpmix 4's shared store can give wrong values in two ways, and both go away if it reads its
// entries a little differently. It reads them through a table of functions. So this program defines
// the call that takes the table, and the loader binds libpmix to that. The store's files keep their
// form, which clients of other releases read too.

#ifndef WIREUP_PMI2_PMIX_HOST_STORE_REPAIRS_H_
#define WIREUP_PMI2_PMIX_HOST_STORE_REPAIRS_H_

namespace wireup::pmi {

// Whether libpmix has set up a shared store with our table. Ask once its server has started.
bool SharedStoreIsRepaired();

}  // namespace wireup::pmi

#endif  // WIREUP_PMI2_PMIX_HOST_STORE_REPAIRS_H_
