/* sshd loads this module, which exports PAM's entry points and nothing else. */
{
  global: pam_sm_*;
  local: *;
};
