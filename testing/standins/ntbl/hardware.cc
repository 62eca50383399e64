#include "testing/standins/ntbl/hardware.h"

#include <sys/stat.h>

#include <fstream>

namespace wireup::ntbl_standin {

std::optional<Adapter> Hardware::Get(const std::string& name) const {
  std::ifstream file(directory_ + "/adapter." + name);
  Adapter adapter;
  if (!(file >> adapter.lid >> adapter.network_id >> adapter.surplus_states)) return std::nullopt;
  Window window;
  for (int id = 0; file >> id >> window.state >> window.key >> window.bulk;) {
    adapter.windows[id] = window;
  }
  return adapter;
}

void Hardware::Set(const std::string& name, const Adapter& adapter) const {
  mkdir(directory_.c_str(), 0755);
  std::ofstream file(directory_ + "/adapter." + name);
  file << adapter.lid << ' ' << adapter.network_id << ' ' << adapter.surplus_states << '\n';
  for (const auto& [id, window] : adapter.windows) {
    file << id << ' ' << window.state << ' ' << window.key << ' ' << window.bulk << '\n';
  }
}

void Hardware::Add(const std::string& name, int lid, int network_id, int first_window,
                   int count) const {
  Adapter adapter = {.lid = lid, .network_id = network_id};
  for (int i = 0; i < count; ++i) adapter.windows[first_window + i] = {};
  Set(name, adapter);
}

void Hardware::SetWindow(const std::string& name, int id, Window window) const {
  Adapter adapter = Get(name).value();
  adapter.windows[id] = window;
  Set(name, adapter);
}

std::map<int, int> Hardware::Keys(const std::string& name) const {
  std::map<int, int> keys;
  const Adapter adapter = Get(name).value_or(Adapter());
  for (const auto& [id, window] : adapter.windows) {
    if (window.state != kUnloaded) keys[id] = window.key;
  }
  return keys;
}

void Hardware::Fail(const std::string& function, const std::string& adapter, int code,
                    int times) const {
  std::ofstream(directory_ + "/fault." + function + "." + adapter) << code << ' ' << times;
}

int Hardware::TakeFault(const std::string& function, const std::string& adapter) const {
  int code = 0;
  int times = 0;
  std::ifstream(directory_ + "/fault." + function + "." + adapter) >> code >> times;
  if (times == 0) return 0;
  Fail(function, adapter, code, times - 1);
  return code;
}

void Hardware::Record(const std::string& call) const {
  std::ofstream(directory_ + "/calls", std::ios::app) << call << '\n';
}

std::vector<std::string> Hardware::Calls(const std::string& prefix) const {
  std::vector<std::string> calls;
  std::ifstream file(directory_ + "/calls");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(prefix)) calls.push_back(line);
  }
  return calls;
}

}  // namespace wireup::ntbl_standin
