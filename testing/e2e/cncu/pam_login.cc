// Logs in as sshd does once it knows the user: pam_login PAM_DIRECTORY USER COMMAND...

#include <pwd.h>
#include <security/pam_appl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

int main(int argc, char** argv) {
  const passwd* user = argc > 3 ? getpwnam(argv[2]) : nullptr;
  if (user == nullptr) {
    std::fputs("usage: pam_login PAM_DIRECTORY USER COMMAND...\n", stderr);
    return EXIT_FAILURE;
  }
  const uid_t uid = user->pw_uid;
  const pam_conv silent = {
      .conv = [](int, const pam_message**, pam_response**, void*) { return PAM_CONV_ERR; }};
  pam_handle_t* pam = nullptr;
  int result = pam_start_confdir("sshd", argv[2], &silent, argv[1], &pam);
  if (result == PAM_SUCCESS) result = pam_acct_mgmt(pam, 0);
  if (result == PAM_SUCCESS) result = pam_open_session(pam, 0);
  if (result != PAM_SUCCESS) {
    std::fprintf(stderr, "login refused: %s\n", pam_strerror(pam, result));
    return EXIT_FAILURE;
  }
  if (setuid(uid) == 0) execvp(argv[3], &argv[3]);
  std::perror(argv[3]);
  return EXIT_FAILURE;
}
