// The kit's report.
#pragma once

#include <map>

#include "check/log.hpp"

namespace keel::command {

class Findings {
 public:
  Findings(const std::vector<Record>& records, const std::set<std::string>& chosen);

  bool passed() const { return failures_ == 0; }
  // Shows at most `most` findings for each check.
  void print(size_t most) const;
  std::string junit(const std::string& file) const;

 private:
  struct Outcomes {
    std::set<std::string> passed;
    std::multimap<std::string, std::string> failed;
  };

  // The checks that were chosen, in their order.
  std::vector<std::pair<CheckInfo, Outcomes>> checks_;
  std::set<std::string> compared_, uncompared_, untried_;
  size_t failures_ = 0;
};

}  // namespace keel::command
