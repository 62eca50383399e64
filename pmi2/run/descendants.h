#ifndef WIREUP_PMI2_RUN_DESCENDANTS_H_
#define WIREUP_PMI2_RUN_DESCENDANTS_H_

namespace wireup::pmi2run {

// From now on a descendant whose parent dies becomes this process's child, even if it is a daemon.
void AdoptOrphans();

// Kills and reaps every descendant that it may signal. No other thread may be waiting for children.
void KillDescendants();

}  // namespace wireup::pmi2run

#endif  // WIREUP_PMI2_RUN_DESCENDANTS_H_
