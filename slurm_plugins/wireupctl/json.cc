#include "slurm_plugins/wireupctl/json.h"

#include <nlohmann/json.hpp>

namespace wireup::wireupctl {
namespace {

using Json = nlohmann::ordered_json;

Json JsonOf(const ReportValue& value) {
  return value.is_text() ? Json(value.text()) : Json::parse(value.text());
}

}  // namespace

std::string ReportAsJson(const Report& report) {
  Json object = {{"format", report.format}};
  for (const auto& [name, value] : report.fields) object[name] = JsonOf(value);
  for (const Report::Table& table : report.tables) {
    Json& rows = object[table.name] = Json::array();
    for (const std::vector<ReportValue>& row : table.rows) {
      Json& cells = rows.emplace_back();
      for (size_t i = 0; i < row.size(); ++i) cells[table.columns.at(i)] = JsonOf(row[i]);
    }
  }
  return object.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace wireup::wireupctl
