#include "pmi2/client/session.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <strings.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "pmi2/client/text.h"

namespace wireup::pmi::client {
namespace {

bool IsOff(const char* variable) {
  const char* value = std::getenv(variable);
  const auto is = [value](const char* word) { return strcasecmp(value, word) == 0; };
  return value != nullptr && (is("0") || is("no") || is("false") || is("off"));
}

// `address` is HOST:PORT, and ends in a zero byte.
UniqueFd Dial(std::string_view address) {
  const auto fail = [address](const char* cause) {
    Complain({"cannot reach the PMI server at PMI_PORT=", address, ": ", View(cause)});
    return UniqueFd();
  };
  char host[NI_MAXHOST];
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos || !CopyOut(Front(address, colon), host, sizeof host)) {
    return fail("that is not HOST:PORT");
  }
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* choices = nullptr;
  if (const int error = getaddrinfo(host, address.data() + colon + 1, &hints, &choices)) {
    return fail(gai_strerror(error));
  }
  UniqueFd fd;
  for (const addrinfo* choice = choices; choice != nullptr; choice = choice->ai_next) {
    fd.reset(socket(choice->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (fd.valid() && connect(fd.get(), choice->ai_addr, choice->ai_addrlen) == 0) break;
    fd.reset();
  }
  const int error = errno;
  freeaddrinfo(choices);
  if (!fd.valid()) return fail(strerrordesc_np(error));
  const int yes = 1;
  setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  return fd;
}

}  // namespace

std::string_view Variable(const char* name) { return View(std::getenv(name)); }

bool Session::HasServer() { return !Variable("PMI_FD").empty() || !Variable("PMI_PORT").empty(); }

bool Session::Connect() {
  const std::string_view inherited = Variable("PMI_FD");
  if (inherited.empty()) {
    dialed_ = Dial(Variable("PMI_PORT"));
    channel_.Open(dialed_.get());
    return dialed_.valid();
  }
  const int fd = ParseInt(inherited).value_or(-1);
  int type = 0;
  socklen_t size = sizeof type;
  if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) != 0) {
    Complain({"PMI_FD=", inherited,
              " is not an open socket: a program between the launcher and this one may have "
              "closed it"});
    return false;
  }
  channel_.Open(fd);
  return true;
}

bool Session::Greet(int version, int subversion) {
  Request init = Request::Line("init", "response_to_init");
  init.Add("pmi_version", version).Add("pmi_subversion", subversion);
  Reply reply;
  if (!channel_.Call(init, reply)) return false;
  if (reply.ok() && reply.Number("pmi_version").value_or(version) == version) return true;
  Complain({"the PMI server does not speak PMI-", version == 1 ? "1" : "2"});
  return false;
}

bool Session::CallAndMapStore(Request& request, Reply& reply) {
  if (!CallOrComplain("init", request.Add("wireup-store", 1), reply)) return false;
  channel_.set_server_is_wireup(reply.Find("wireup-store").has_value());
  const UniqueFd fd = channel_.TakeDescriptor();
  // A second init finds the store of the first.
  if (fd.valid() && !store_.available() && !IsOff("WIREUP_SHARED_STORE")) {
    store_ = SharedStore(MapStore(fd.get()));
  }
  return true;
}

// An inherited socket stays open for the next init, by this program or by the task's next one.
bool Session::Finalize(const Request& request) {
  Reply reply;
  const bool finalized = state_ != State::kConnected || Ask(request, reply);
  state_ = State::kClosed;
  dialed_.reset();
  return finalized;
}

bool Session::Ask(const Request& request, Reply& reply) {
  return state_ == State::kConnected && channel_.Call(request, reply) && reply.ok();
}

bool Session::Demand(std::string_view what, const Request& request, Reply& reply) {
  if (state_ == State::kConnected) return CallOrComplain(what, request, reply);
  Complain({what, " failed: there is no PMI server"});
  return false;
}

bool Session::Put(const Request& request, std::string_view key) {
  const bool acceptable = !key.empty() && key.size() <= kMaxKeyBytes;
  if (state_ == State::kConnected && acceptable && channel_.Hold(request)) return true;
  Reply reply;
  return Demand("a put", request, reply);
}

bool Session::Fence(const Request& request) {
  Reply reply;
  return Demand("a fence", request, reply) && !channel_.TakeRefusal();
}

bool Session::CallOrComplain(std::string_view what, const Request& request, Reply& reply) {
  if (!request.ok()) {
    Complain({what, " failed: it is longer than 255 KiB, or holds a byte that PMI cannot carry"});
    return false;
  }
  if (!channel_.Call(request, reply)) return false;
  if (!reply.ok()) Complain({what, " failed: ", reply.error()});
  return reply.ok();
}

}  // namespace wireup::pmi::client
