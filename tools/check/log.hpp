// What a child process tells the kit: which check it starts, and how each ends.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

namespace keel::command {

struct CheckInfo {
  const char* name;
  const char* promise;
};

inline constexpr CheckInfo kChecks[] = {
    {"loading", "it loads, starts and stops"},
    {"versions", "it bears with newer hosts, unknown extensions and unknown options"},
    {"claims", "it claims something, and what it claims runs"},
    {"guards", "kernels write only within their outputs and workspace"},
    {"inputs", "kernels leave their inputs as they are"},
    {"poison", "kernels write all of each output, and use no stale or foreign bytes"},
    {"results", "results agree with the reference"},
    {"shapes", "shapes A, B, A give the same results again"},
    {"aliases", "an output may overwrite each input that it says it may"},
    {"alignment", "tensors may start at any element"},
    {"transfers", "copies move the right bytes, and no others"},
    {"streams", "copies and kernels run in their stream's order"},
    {"statistics", "the statistics balance, and runs leave no memory behind"},
    {"leaks", "runs and whole sessions do not make the heap grow"},
    {"concurrency", "concurrent runs do not disturb each other"},
    {"allocations", "a failed allocation is an error, after which all works again"}};

struct Record {
  enum Kind : char {
    kTask = 'T',  // `subject` is the number of the task that starts
    kEnd = 'E',   // the child is about to exit
    kBegin = 'B',
    kPass = 'P',
    kFail = 'F',
    // For these, `subject` is an operator.
    kListed = 'L',
    kSchema = 'S',  // `message` is its version
    kCompared = 'C',
    kRan = 'R'  // with no reference
  };

  Kind kind;
  std::string check, subject, message;

  // Reads what Log::send wrote, without the line's end.
  static Record parse(const std::string& line);
};

// Thrown by a check that has nothing to look at. It neither passes nor fails.
struct NotApplicable {};

class Log {
 public:
  Log(int pipe, const std::set<std::string>& chosen) : pipe_(pipe), chosen_(chosen) {}

  bool wants(const std::string& check) const { return chosen_.contains(check); }
  // Runs `body` if the check is wanted; an exception is a finding. Returns false for one.
  bool check(const std::string& name, const std::string& subject, const std::function<void()>& body) const;
  void send(const Record& record) const;
  bool has_findings() const { return has_findings_; }

 private:
  int pipe_;
  const std::set<std::string>& chosen_;
  mutable bool has_findings_ = false;
};

}  // namespace keel::command
