// switch/tickets, the smallest useful driver: each running step gets a number that no other has.

#include <set>

#include "common/status.h"
#include "drivers/registry.h"
#include "drivers/switch_driver.h"

namespace wireup {
namespace {

std::string Encode(uint32_t ticket) {
  PackWriter writer;
  writer.U32(ticket);
  return writer.bytes();
}

absl::StatusOr<uint32_t> Decode(absl::string_view job_info) {
  PackReader reader(job_info);
  const uint32_t ticket = reader.U32();
  RETURN_IF_ERROR(reader.Finish());
  return ticket;
}

class TicketOffice final : public SwitchController {
 public:
  absl::StatusOr<std::string> Allocate(const StepRequest& /*request*/) override {
    for (uint32_t ticket = 1; ticket <= 1000; ++ticket) {
      if (taken_.insert(ticket).second) return Encode(ticket);
    }
    return absl::UnavailableError("all tickets are taken");
  }

  absl::Status Recover(absl::string_view job_info) override {
    ASSIGN_OR_RETURN(const uint32_t ticket, Decode(job_info));
    taken_.insert(ticket);
    return absl::OkStatus();
  }

  absl::Status Release(absl::string_view job_info) override {
    ASSIGN_OR_RETURN(const uint32_t ticket, Decode(job_info));
    taken_.erase(ticket);
    return absl::OkStatus();
  }

 private:
  std::set<uint32_t> taken_;
};

class TicketStep final : public SwitchStep {
 public:
  explicit TicketStep(uint32_t ticket) : ticket_(ticket) {}

  Environment TaskEnvironment() const override { return {{"TICKET", absl::StrCat(ticket_)}}; }
  absl::Status Finish() override { return absl::OkStatus(); }

 private:
  uint32_t ticket_;
};

class TicketDriver final : public SwitchDriver {
 public:
  void SkipJobInfo(PackReader& reader) const override { reader.U32(); }
  std::string EmptyJobInfo() const override { return Encode(0); }

  absl::StatusOr<std::unique_ptr<SwitchController>> StartController(
      const SwitchHost& /*host*/, bool /*recover*/) const override {
    return std::make_unique<TicketOffice>();
  }

  absl::StatusOr<std::unique_ptr<SwitchStep>> StartStep(const SwitchHost& /*host*/,
                                                        const NodeStep& /*step*/,
                                                        absl::string_view job_info) const override {
    ASSIGN_OR_RETURN(const uint32_t ticket, Decode(job_info));
    return std::make_unique<TicketStep>(ticket);
  }
};

const Registrar<SwitchDriver> kRegistrar({
    .name = "tickets",
    .create = []() -> std::unique_ptr<SwitchDriver> { return std::make_unique<TicketDriver>(); },
});

}  // namespace
}  // namespace wireup
