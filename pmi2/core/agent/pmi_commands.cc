// The PMI commands, in both protocols.

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "pmi2/core/agent/pairs.h"
#include "pmi2/core/agent/pmi_front_end.h"
#include "pmi2/core/limits.h"
#include "pmi2/core/spawn_request.h"

namespace wireup::pmi {
namespace {

constexpr absl::string_view kMappingKey = "PMI_process_mapping";

const char* Boolean(bool value) { return value ? "TRUE" : "FALSE"; }

// Each returns false once it has made `reply` an error.

bool CheckKey(absl::string_view key, Reply& reply) {
  if (key.empty()) {
    reply.Fail(ReplyCode::kInvalidKey, "no key");
  } else if (key.size() > kMaxKeyBytes) {
    reply.Fail(ReplyCode::kKeyTooLong, absl::StrCat("a key has at most ", kMaxKeyBytes, " bytes"));
  } else {
    return true;
  }
  return false;
}

bool CheckValue(std::optional<absl::string_view> value, Reply& reply) {
  if (!value) {
    reply.Fail(ReplyCode::kInvalidValue, "no value");
  } else if (value->size() > kMaxValueBytes) {
    reply.Fail(ReplyCode::kValueTooLong,
               absl::StrCat("a value has at most ", kMaxValueBytes, " bytes"));
  } else {
    return true;
  }
  return false;
}

bool CheckName(absl::string_view name, Reply& reply) {
  if (!name.empty() && name.size() <= kMaxNameBytes) return true;
  reply.Fail(ReplyCode::kInvalidArgument,
             absl::StrCat("a name has from 1 to ", kMaxNameBytes, " bytes"));
  return false;
}

// A PMI-2 task can store what no PMI-1 line can hold.
bool CheckFitsLine(absl::string_view value, Reply& reply) {
  if (reply.protocol() == Protocol::kPmi2 || !absl::StrContains(value, '\n')) return true;
  reply.Fail(ReplyCode::kInvalidValue, "the value holds a newline");
  return false;
}

void AddValue(std::optional<absl::string_view> value, Reply& reply) {
  if (reply.protocol() == Protocol::kPmi2) reply.Add("found", Boolean(value.has_value()));
  if (value) {
    if (CheckFitsLine(*value, reply)) reply.Add("value", *value);
  } else if (reply.protocol() == Protocol::kPmi1) {
    reply.Fail(ReplyCode::kInvalidKey, "key not found");
  }
}

absl::string_view ServiceName(const Request& request) {
  return request.Text(request.protocol == Protocol::kPmi1 ? "service" : "name");
}

}  // namespace

const PmiFrontEnd::Command* PmiFrontEnd::FindCommand(const Request& request) {
  static constexpr Command kCommands[] = {
      {"get", "get_result", "kvs-get", &PmiFrontEnd::Get},
      {"put", "put_result", "kvs-put", &PmiFrontEnd::Put},
      {"barrier_in", "barrier_out", "kvs-fence", &PmiFrontEnd::Fence},
      {"init", "response_to_init", "", &PmiFrontEnd::Init},
      {"initack", "", "", &PmiFrontEnd::Introduce},
      {"", "", "fullinit", &PmiFrontEnd::FullInit},
      {"finalize", "finalize_ack", "finalize", &PmiFrontEnd::Finalize},
      {"abort", "", "abort", &PmiFrontEnd::AbortJob},
      {"get_maxes", "maxes", "", &PmiFrontEnd::GetMaxes},
      {"get_appnum", "appnum", "", &PmiFrontEnd::GetAppnum},
      {"get_universe_size", "universe_size", "", &PmiFrontEnd::GetUniverseSize},
      {"get_my_kvsname", "my_kvsname", "job-getid", &PmiFrontEnd::GetJobId},
      {"get_ranks2hosts", "", "", &PmiFrontEnd::GetRanksToHosts},
      {"", "", "info-getjobattr", &PmiFrontEnd::GetJobAttribute},
      {"", "", "info-putnodeattr", &PmiFrontEnd::PutNodeAttribute},
      {"", "", "info-getnodeattr", &PmiFrontEnd::GetNodeAttribute},
      {"", "", "ring", &PmiFrontEnd::Ring},
      {"publish_name", "publish_result", "name-publish", &PmiFrontEnd::Publish},
      {"unpublish_name", "unpublish_result", "name-unpublish", &PmiFrontEnd::Unpublish},
      {"lookup_name", "lookup_result", "name-lookup", &PmiFrontEnd::Lookup},
      {"spawn", "spawn_result", "spawn", &PmiFrontEnd::Spawn},
      {"", "", "job-connect", &PmiFrontEnd::Connect},
      {"", "", "job-disconnect", &PmiFrontEnd::Disconnect},
  };
  if (request.command.empty()) return nullptr;
  const bool is_pmi1 = request.protocol == Protocol::kPmi1;
  for (const Command& command : kCommands) {
    if (request.command == (is_pmi1 ? command.pmi1_name : command.pmi2_name)) return &command;
  }
  return nullptr;
}

// Starting and ending.

// A client that has dialled PMI_PORT reads no variable for its rank.
void PmiFrontEnd::Introduce(Call& call) {
  call.answer_now = false;
  port_.Reply(call.index,
              absl::StrCat("cmd=initack\ncmd=set size=", job_.size(),
                           "\ncmd=set rank=", node_.tasks[call.task].rank, "\ncmd=set debug=0\n"),
              /*share_store=*/false);
}

void PmiFrontEnd::Init(Call& call) {
  const std::optional<int> version = call.request.Number("pmi_version");
  if (!version) {
    call.answer_now = false;
    ranks_.Fail(call.task, "broke the PMI protocol with an init that names no version");
    return;
  }
  if (version == 1 || version == 2) {
    call.client.decoder.set_protocol(version == 1 ? Protocol::kPmi1 : Protocol::kPmi2);
    call.client.greeted = true;
    // A script keeps the socket open between its programs, so only this shows that one has died.
    if (std::exchange(call.client.active, true)) ranks_.Interrupt(call.task);
    ranks_.Init(call.task);
  } else {
    call.reply.Fail(ReplyCode::kFailure, "unknown version");
  }
  const int pmi1_subversion = job_.group_barriers() ? 2 : 1;
  call.reply.Add("pmi_version", version == 1 ? 1 : 2)
      .Add("pmi_subversion", version == 1 ? pmi1_subversion : 0);
}

void PmiFrontEnd::FullInit(Call& call) {
  call.client.active = true;
  ranks_.Init(call.task);
  call.reply.Add("pmi-version", 2)
      .Add("pmi-subversion", 0)
      .Add("rank", node_.tasks[call.task].rank)
      .Add("size", job_.size())
      .Add("appnum", node_.tasks[call.task].appnum)
      .Add("debugged", Boolean(false))
      .Add("pmiverbose", Boolean(job_.verbose()));
  if (!job_.spawner_id().empty()) call.reply.Add("spawner-jobid", job_.spawner_id());
  OfferStore(call);
}

void PmiFrontEnd::OfferStore(Call& call) const {
  const std::optional<absl::string_view> version = call.request.Find("wireup-store");
  if (!version) return;
  // A read in shared memory would be missing from the trace, and no descriptor passes over
  // PMI_PORT.
  call.share_store = *version == "1" && store_.shared_fd() >= 0 && !job_.trace() && !job_.lone() &&
                     port_.UnreadBytes(call.index) == 0;
  // Even a refusal tells our client libraries that the server is ours.
  call.reply.Add("wireup-store", call.share_store ? 1 : 0);
}

void PmiFrontEnd::Finalize(Call& call) {
  call.client.active = false;
  ranks_.Finalize(call.task);
}

void PmiFrontEnd::AbortJob(Call& call) {
  call.answer_now = false;
  std::string message;
  for (const absl::string_view field : {"message", "msg", "error_msg"}) {
    const absl::string_view text = call.request.Text(field);
    if (!text.empty()) absl::StrAppend(&message, message.empty() ? "" : ": ", text);
  }
  ranks_.Abort(call.task, call.request.Number("exitcode"), message);
  if (job_.lone()) port_.HangUp(call.index);  // Some clients wait to be killed.
}

// Facts about the job.

void PmiFrontEnd::GetMaxes(Call& call) {
  call.reply.Add("kvsname_max", kMaxJobIdBytes)
      .Add("keylen_max", kMaxKeyBytes)
      .Add("vallen_max", kMaxValueBytes);
  OfferStore(call);
}

void PmiFrontEnd::GetAppnum(Call& call) { call.reply.Add("appnum", node_.tasks[call.task].appnum); }

void PmiFrontEnd::GetUniverseSize(Call& call) { call.reply.Add("size", job_.universe_size()); }

void PmiFrontEnd::GetJobId(Call& call) {
  call.reply.Add(call.request.protocol == Protocol::kPmi1 ? "kvsname" : "jobid", job_.id());
}

// Older Intel MPI asks this, and finds out by itself when told nothing.
void PmiFrontEnd::GetRanksToHosts(Call& call) {
  call.answer_now = false;
  port_.Reply(call.index, "cmd=put_ranks2hosts 0 0\n", /*share_store=*/false);
}

void PmiFrontEnd::GetJobAttribute(Call& call) {
  const absl::string_view key = call.request.Text("key");
  if (key == kMappingKey) return AddValue(Mapping(call), call.reply);
  if (key == "universeSize") return AddValue(absl::StrCat(job_.universe_size()), call.reply);
  if (key == "PMI_netinfo_of_task") return AddValue(port_.DescribeInterfaces(), call.reply);
  for (const auto& [name, value] : node_.attributes) {
    if (name == key && value.size() <= kMaxValueBytes) return AddValue(value, call.reply);
  }
  AddValue(std::nullopt, call.reply);
}

std::optional<absl::string_view> PmiFrontEnd::Mapping(const Call& call) {
  ranks_.NoteLayoutQuery(call.task);
  const std::string& text =
      call.request.protocol == Protocol::kPmi1 ? job_.pmi1_mapping() : job_.pmi2_mapping();
  if (text.empty()) return std::nullopt;
  return text;
}

// Keys and values.

void PmiFrontEnd::Put(Call& call) {
  const absl::string_view key = call.request.Text("key");
  const std::optional<absl::string_view> value = call.request.Find("value");
  if (!CheckKey(key, call.reply) || !CheckValue(value, call.reply)) return;
  if (puts_.bytes() + sizeof(RecordHeader) + key.size() + value->size() > store_.capacity()) {
    call.reply.Fail(ReplyCode::kNoMemory,
                    absl::StrCat("the store holds at most ", store_.capacity(), " bytes"));
    return;
  }
  std::string pair;
  AppendPair(pair, key, *value);
  puts_.AppendWhole(pair);
  ranks_.NotePut();
  if (job_.lone() && call.client.lone_values.size() < kMaxLoneValues)
    call.client.lone_values[key] = std::string(*value);
  if (job_.group_barriers() && call.client.own_puts.size() <= kMaxGroupBytes) {
    call.client.own_puts += pair;
  }
}

void PmiFrontEnd::Get(Call& call) {
  const absl::string_view key = call.request.Text("key");
  if (!CheckKey(key, call.reply)) return;
  const Protocol protocol = call.request.protocol;
  const absl::string_view job =
      call.request.Text(protocol == Protocol::kPmi1 ? "kvsname" : "jobid");
  if (job.empty() || job == job_.id()) {
    if (const auto own = call.client.lone_values.find(key); own != call.client.lone_values.end())
      return AddValue(own->second, call.reply);
    const std::optional<absl::string_view> value = store_.Get(key);
    return AddValue(!value && key == kMappingKey ? Mapping(call) : value, call.reply);
  }
  if (!CheckName(job, call.reply)) return;
  proto::Question question;
  question.mutable_get()->set_job(std::string(job));
  question.mutable_get()->set_key(std::string(key));
  Ask(call, std::move(question), [](const proto::Answer& answer, Reply& reply) {
    if (!answer.error().empty()) return;
    AddValue(answer.found() ? std::optional<absl::string_view>(answer.value()) : std::nullopt,
             reply);
  });
}

void PmiFrontEnd::Fence(Call& call) {
  const std::optional<absl::string_view> group = call.request.Find("group");
  if (group && call.request.protocol == Protocol::kPmi1) return GroupBarrier(call, *group);
  if (job_.group_barriers() && call.request.protocol == Protocol::kPmi1) call.reply.Add("tag", 0);
  EnterRound(call, proto::ROUND_PMI_FENCE);
}

// PMI-1.2. The members can be anywhere, so the leader counts them rather than the tree.
void PmiFrontEnd::GroupBarrier(Call& call, absl::string_view group) {
  int tag = 0;
  const size_t colon = group.rfind(':');
  if (!job_.group_barriers()) {
    call.reply.Fail(ReplyCode::kFailure, "group barriers are off");
  } else if (colon != absl::string_view::npos && !absl::SimpleAtoi(group.substr(colon + 1), &tag)) {
    call.reply.Fail(ReplyCode::kInvalidArgument, "the tag is not a number");
  } else if (call.client.own_puts.size() > kMaxGroupBytes) {
    call.answer_now = false;
    agent_.Fail(kGroupTooLarge, 1);
  } else if (CanDefer(call)) {
    proto::Question question;
    question.mutable_barrier()->set_group(absl::StrCat(group.substr(0, colon), ":", tag));
    question.mutable_barrier()->set_rank(node_.tasks[call.task].rank);
    question.mutable_barrier()->set_pairs(call.client.own_puts);
    if (group.substr(0, colon) == "WORLD") call.client.own_puts.clear();
    ranks_.BeginGroupWait(call.task);
    Ask(call, std::move(question),
        [this, tag, task = call.task](const proto::Answer& answer, Reply& reply) {
          ranks_.EndGroupWait(task);
          reply.Add("tag", tag);
          const absl::Status stored = StorePairs(answer.value(), store_);
          if (!stored.ok()) agent_.Fail(absl::StrCat(node_.name, ": ", stored.message()), 1);
        });
    return;
  }
  call.reply.Add("tag", tag);
}

void PmiFrontEnd::Ring(Call& call) {
  if (CheckValue(call.request.Find("ring-left"), call.reply) &&
      CheckValue(call.request.Find("ring-right"), call.reply)) {
    EnterRound(call, proto::ROUND_PMI_RING);
  }
}

void PmiFrontEnd::PutNodeAttribute(Call& call) {
  const absl::string_view key = call.request.Text("key");
  const std::optional<absl::string_view> value = call.request.Find("value");
  if (!CheckKey(key, call.reply) || !CheckValue(value, call.reply)) return;
  if (node_attributes_.size() == kMaxNodeAttributes && !node_attributes_.contains(key)) {
    call.reply.Fail(ReplyCode::kNoMemory,
                    absl::StrCat("a node has at most ", kMaxNodeAttributes, " attributes"));
    return;
  }
  node_attributes_[key] = std::string(*value);
  auto waits = attribute_waits_.extract(key);
  if (waits.empty()) return;
  for (Deferred& wait : waits.mapped()) {
    AddValue(value, wait.reply);
    Resolve(wait);
  }
}

void PmiFrontEnd::GetNodeAttribute(Call& call) {
  const absl::string_view key = call.request.Text("key");
  if (!CheckKey(key, call.reply)) return;
  if (const auto found = node_attributes_.find(key); found != node_attributes_.end()) {
    AddValue(found->second, call.reply);
  } else if (!absl::EqualsIgnoreCase(call.request.Text("wait"), "TRUE")) {
    AddValue(std::nullopt, call.reply);
  } else if (CanDefer(call)) {
    attribute_waits_[key].push_back(Defer(call));
  }
}

// Names and other jobs.

void PmiFrontEnd::Publish(Call& call) {
  const absl::string_view name = ServiceName(call.request);
  const std::optional<absl::string_view> port = call.request.Find("port");
  if (!CheckName(name, call.reply) || !CheckValue(port, call.reply)) return;
  proto::Question question;
  question.mutable_publish()->set_key(std::string(name));
  question.mutable_publish()->set_value(std::string(*port));
  Ask(call, std::move(question));
}

void PmiFrontEnd::Unpublish(Call& call) {
  const absl::string_view name = ServiceName(call.request);
  if (!CheckName(name, call.reply)) return;
  proto::Question question;
  question.set_unpublish(std::string(name));
  Ask(call, std::move(question));
}

void PmiFrontEnd::Lookup(Call& call) {
  const absl::string_view name = ServiceName(call.request);
  if (!CheckName(name, call.reply)) return;
  proto::Question question;
  question.set_lookup(std::string(name));
  Ask(call, std::move(question), [](const proto::Answer& answer, Reply& reply) {
    if (!answer.error().empty() || !CheckFitsLine(answer.value(), reply)) return;
    // Slurm's libpmi2 reads "value", and MPICH "port".
    if (reply.protocol() == Protocol::kPmi2) AddValue(answer.value(), reply);
    reply.Add("port", answer.value());
  });
}

void PmiFrontEnd::Spawn(Call& call) {
  Client& client = call.client;
  if (client.spawn_status.ok()) client.spawn_status = ReadSpawn(call.request, client.spawn);
  if (!EndsSpawn(call.request)) {
    call.answer_now = false;
    return;
  }
  proto::Question question;
  question.mutable_spawn()->Swap(&client.spawn);
  if (const absl::Status status = std::exchange(client.spawn_status, {}); !status.ok()) {
    call.reply.Fail(ReplyCode::kInvalidArguments, status.message());
    return;
  }
  Ask(call, std::move(question), [](const proto::Answer& answer, Reply& reply) {
    // Slurm's libpmi2 ignores rc: only a missing job id tells it of a failure.
    if (answer.error().empty()) reply.Add("jobid", answer.value());
  });
}

void PmiFrontEnd::Connect(Call& call) {
  const absl::string_view job = call.request.Text("jobid");
  if (!CheckName(job, call.reply)) return;
  proto::Question question;
  question.mutable_get()->set_job(std::string(job));  // Any get fails if there is no such job.
  Ask(call, std::move(question), [](const proto::Answer& answer, Reply& reply) {
    if (answer.error().empty()) reply.Add("kvscopy", Boolean(false));
  });
}

// A connection holds nothing, so there is nothing to give up.
void PmiFrontEnd::Disconnect(Call& call) { CheckName(call.request.Text("jobid"), call.reply); }

}  // namespace wireup::pmi
