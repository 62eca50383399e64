// libpmix calls these on its own thread. Each copies its arguments, posts the work to the loop, and
// returns; the callback runs when the work is done. A null entry is refused by libpmix itself.

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "pmi2/pmix/host/server.h"
#include "pmi2/pmix/host/values.h"

namespace wireup::pmi {
namespace {

using Collective = Collectives::Collective;
using proto::pmix::Request;
using proto::pmix::Response;

Server* server = nullptr;

pmix_status_t Later(std::function<void()> work) {
  server->loop().Post(std::move(work));
  return PMIX_SUCCESS;
}

// libpmix serves only the ranks that were registered.
int TaskOf(const pmix_proc_t* client) { return *server->own().TaskOf(client->rank); }

OnResponse PassStatus(pmix_op_cbfunc_t done, void* context) {
  return [=](pmix_status_t status, const Response&) { done(status, context); };
}

OnData PassData(pmix_modex_cbfunc_t done, void* context) {
  return [=](pmix_status_t status, std::string data) {
    CompleteWithData(done, context, status, std::move(data));
  };
}

Collective MakeCollective(std::string kind, const pmix_proc_t procs[], size_t count,
                          const Directives& directives, std::string data = "") {
  return {std::move(kind),
          {procs, procs + count},
          std::move(data),
          directives.Number(PMIX_TIMEOUT).value_or(0)};
}

void SetOwner(const pmix_proc_t* client, proto::pmix::Process& owner) {
  owner.set_job(server->own().job.id());
  owner.set_rank(client->rank);
}

// Calls `visit` for each of a list that ends with a null pointer, and may itself be null.
template <typename Visitor>
void ForEachWord(char* const* words, Visitor visit) {
  for (; words != nullptr && *words != nullptr; ++words) visit(*words);
}

// As with PMI, it ends the whole job, whichever ranks it names.
pmix_status_t Abort(const pmix_proc_t* client, void* /*object*/, int code, const char* text,
                    pmix_proc_t* /*victims*/, size_t /*count*/, pmix_op_cbfunc_t done,
                    void* context) {
  return Later([=, task = TaskOf(client), words = std::string(absl::NullSafeStringView(text))] {
    server->Abort(task, code, words, [=] { done(PMIX_SUCCESS, context); });
  });
}

pmix_status_t Fence(const pmix_proc_t procs[], size_t count, const pmix_info_t info[], size_t infos,
                    char* data, size_t size, pmix_modex_cbfunc_t done, void* context) {
  Collective fence =
      MakeCollective("fence", procs, count, {info, infos}, std::string(data, data + size));
  std::free(data);
  // In a fence that could not be gathered, libpmix goes on without a member that has left.
  const pmix_value_t* local = Directives(info, infos).Find("pmix.loc.col.st");
  if (local != nullptr && local->type == PMIX_STATUS && local->data.status != PMIX_SUCCESS) {
    return Later([=] { CompleteWithData(done, context, PMIX_ERR_UNREACH, ""); });
  }
  return Later([=, fence = std::move(fence)]() mutable {
    server->collectives().Fence(std::move(fence), PassData(done, context));
  });
}

pmix_status_t DirectModex(const pmix_proc_t* owner, const pmix_info_t info[], size_t infos,
                          pmix_modex_cbfunc_t done, void* context) {
  const uint32_t timeout = Directives(info, infos).Number(PMIX_TIMEOUT).value_or(0);
  return Later(
      [=, copy = *owner] { server->fetches().Fetch(copy, timeout, PassData(done, context)); });
}

pmix_status_t Publish(const pmix_proc_t* client, const pmix_info_t info[], size_t infos,
                      pmix_op_cbfunc_t done, void* context) {
  const bool until_read =
      Directives(info, infos).Number(PMIX_PERSISTENCE) == uint32_t{PMIX_PERSIST_FIRST_READ};
  Request request;
  Request::Publish& publish = *request.mutable_publish();
  for (const pmix_info_t& item : std::span(info, infos)) {
    if (absl::string_view(item.key).substr(0, 5) == "pmix.") continue;  // A directive.
    const std::optional<std::string> value = Pack(item.value);
    if (!value) return PMIX_ERR_BAD_PARAM;
    proto::pmix::Name& name = *publish.add_names();
    name.set_key(item.key);
    name.set_value(*value);
    name.set_until_read(until_read);
    SetOwner(client, *name.mutable_owner());
  }
  return Later([=] { server->agent().AskLeader(request, PassStatus(done, context)); });
}

void FinishLookup(pmix_status_t status, const Response& response, pmix_lookup_cbfunc_t done,
                  void* context) {
  std::vector<pmix_pdata_t> found;
  for (const proto::pmix::Name& name : response.names()) {
    pmix_pdata_t& entry = found.emplace_back();
    entry.proc = MakeProc(server->own().namespaces.OfJob(name.owner().job()), name.owner().rank());
    name.key().copy(entry.key, PMIX_MAX_KEYLEN);
    const std::vector<pmix_value_t> values = UnpackAll(name.value());
    if (values.empty()) status = PMIX_ERR_UNPACK_FAILURE;
    if (!values.empty()) entry.value = values.front();
  }
  done(status, found.data(), found.size(), context);
  for (pmix_pdata_t& entry : found) PMIX_VALUE_DESTRUCT(&entry.value);
}

pmix_status_t Lookup(const pmix_proc_t* /*client*/, char** keys, const pmix_info_t info[],
                     size_t infos, pmix_lookup_cbfunc_t done, void* context) {
  const Directives directives(info, infos);
  Request request;
  Request::Lookup& lookup = *request.mutable_lookup();
  ForEachWord(keys, [&](const char* key) { lookup.add_keys(key); });
  // PMIX_WAIT is a flag, or how many keys to wait for, where 0 is all.
  const std::optional<uint32_t> awaited = directives.Number(PMIX_WAIT);
  if (awaited || directives.Flag(PMIX_WAIT)) {
    lookup.set_awaited(awaited.value_or(0) == 0 ? lookup.keys_size() : *awaited);
  }
  request.set_timeout_seconds(directives.Number(PMIX_TIMEOUT).value_or(0));
  return Later([=] {
    server->agent().AskLeader(request, [=](pmix_status_t status, const Response& response) {
      FinishLookup(status, response, done, context);
    });
  });
}

pmix_status_t Unpublish(const pmix_proc_t* client, char** keys, const pmix_info_t* /*info*/,
                        size_t /*infos*/, pmix_op_cbfunc_t done, void* context) {
  Request request;
  SetOwner(client, *request.mutable_unpublish()->mutable_owner());
  ForEachWord(keys, [&](const char* key) { request.mutable_unpublish()->add_keys(key); });
  return Later([=] { server->agent().AskLeader(request, PassStatus(done, context)); });
}

void ReadApp(const pmix_app_t& app, const Directives& of_job, proto::Spawn::Command& command) {
  const Directives of_app(app.info, app.ninfo);
  const auto text = [&](const char* key) {
    return (of_app.Find(key) != nullptr ? of_app : of_job).Text(key);
  };
  ForEachWord(app.argv, [&](const char* word) { command.add_argv(word); });
  if (command.argv().empty()) command.add_argv();
  if (app.cmd != nullptr) command.set_argv(0, app.cmd);
  command.set_count(std::max(app.maxprocs, 0));
  ForEachWord(app.env, [&](const char* entry) { command.add_environment(entry); });
  command.set_directory(text(PMIX_WDIR));
  if (command.directory().empty() && app.cwd != nullptr) command.set_directory(app.cwd);
  command.set_hosts(text(PMIX_HOST));
}

pmix_status_t Spawn(const pmix_proc_t* client, const pmix_info_t info[], size_t infos,
                    const pmix_app_t apps[], size_t count, pmix_spawn_cbfunc_t done,
                    void* context) {
  proto::Spawn spawn;
  spawn.set_parent_rank(client->rank);
  for (const pmix_app_t& app : std::span(apps, count)) {
    ReadApp(app, {info, infos}, *spawn.add_commands());
  }
  return Later([=] {
    server->Spawn(spawn, [=](pmix_status_t status, const std::string& name) {
      done(status, MakeProc(name, 0).nspace, context);
    });
  });
}

pmix_status_t Connect(const pmix_proc_t procs[], size_t count, const pmix_info_t info[],
                      size_t infos, pmix_op_cbfunc_t done, void* context) {
  return Later([=, meeting = MakeCollective("connect", procs, count, {info, infos})] {
    server->collectives().Meet(meeting, PassStatus(done, context));
  });
}

pmix_status_t Disconnect(const pmix_proc_t procs[], size_t count, const pmix_info_t info[],
                         size_t infos, pmix_op_cbfunc_t done, void* context) {
  return Later([=, meeting = MakeCollective("disconnect", procs, count, {info, infos})] {
    server->collectives().Meet(meeting, PassStatus(done, context));
  });
}

// libpmix itself keeps the lists of files to remove, but only for a host that has this entry.
pmix_status_t JobControl(const pmix_proc_t* /*client*/, const pmix_proc_t* /*targets*/,
                         size_t /*count*/, const pmix_info_t* /*info*/, size_t /*infos*/,
                         pmix_info_cbfunc_t /*done*/, void* /*context*/) {
  return PMIX_ERR_NOT_SUPPORTED;
}

// Open MPI 5 sends its error messages here. When we refuse them, it prints them itself.
void Log(const pmix_proc_t* /*client*/, const pmix_info_t* /*data*/, size_t /*count*/,
         const pmix_info_t* /*info*/, size_t /*infos*/, pmix_op_cbfunc_t done, void* context) {
  if (done != nullptr) Later([=] { done(PMIX_ERR_NOT_SUPPORTED, context); });
}

#if PMIX_VERSION_MAJOR >= 6
// Each member's values are a directive of their own, and every node must get them all.
std::string GroupData(std::span<const pmix_info_t> directives) {
  std::string data;
  for (const pmix_info_t& item : directives) {
    if (absl::string_view(item.key) == PMIX_GROUP_INFO) data += Pack(item.value).value_or("");
  }
  return data;
}

void AddGroupData(const std::string& data, Infos& results) {
  for (pmix_value_t& value : UnpackAll(data)) {
    if (value.type == PMIX_DATA_ARRAY) results.Add(PMIX_GROUP_INFO, value.data.darray, value.type);
    PMIX_VALUE_DESTRUCT(&value);
  }
}
#else
std::string GroupData(std::span<const pmix_info_t> directives) {
  return Directives(directives.data(), directives.size()).Text(PMIX_GROUP_ENDPT_DATA);
}

void AddGroupData(const std::string& data, Infos& results) {
  const pmix_byte_object_t bytes = {const_cast<char*>(data.data()), data.size()};
  results.Add(PMIX_GROUP_ENDPT_DATA, &bytes, PMIX_BYTE_OBJECT);
}
#endif

pmix_status_t Group(pmix_group_operation_t operation, char name[], const pmix_proc_t procs[],
                    size_t count, const pmix_info_t info[], size_t infos, pmix_info_cbfunc_t done,
                    void* context) {
  const Directives directives(info, infos);
  const bool constructs = operation == PMIX_GROUP_CONSTRUCT;
  // No other node takes part. Unless we answer at once, libpmix 5.0 makes this call twice.
  if (!constructs && directives.Flag("pmix.grp.lcl")) return PMIX_OPERATION_SUCCEEDED;
  const bool wants_id = constructs && directives.Flag(PMIX_GROUP_ASSIGN_CONTEXT_ID);
  const Collective meeting =
      MakeCollective(absl::StrCat(constructs ? "construct " : "destruct ", name), procs, count,
                     directives, GroupData({info, infos}));
  const auto finish = [=, members = meeting.members](pmix_status_t status,
                                                     const Response& response) {
    auto* results = new Infos;
    const size_t id = response.context_id();
    // libpmix 6 files the members' values under the id, and never answers if there is none.
    if (wants_id || (PMIX_VERSION_MAJOR >= 6 && !response.data().empty())) {
      results->Add(PMIX_GROUP_CONTEXT_ID, &id, PMIX_SIZE);
    }
    if (!response.data().empty()) AddGroupData(response.data(), *results);
    results->AddArray(PMIX_GROUP_MEMBERSHIP, members.data(), members.size(), PMIX_PROC);
    done(
        status, results->data(), results->size(), context,
        [](void* released) { delete static_cast<Infos*>(released); }, results);
  };
  return Later([=] { server->collectives().Meet(meeting, finish); });
}

}  // namespace

pmix_server_module_t& UpcallsFor(Server& target) {
  server = &target;
  static pmix_server_module_t upcalls = {
      .abort = Abort,
      .fence_nb = Fence,
      .direct_modex = DirectModex,
      .publish = Publish,
      .lookup = Lookup,
      .unpublish = Unpublish,
      .spawn = Spawn,
      .connect = Connect,
      .disconnect = Disconnect,
      .log = Log,
      .job_control = JobControl,
      .group = Group,
  };
  return upcalls;
}

}  // namespace wireup::pmi
