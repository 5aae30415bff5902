#include "check/log.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <sstream>

#include "text/terminal.hpp"

namespace keel::command {

Record Record::parse(const std::string& line) {
  Record record{static_cast<Kind>(line[0])};
  std::istringstream fields(line);
  fields.ignore();
  for (std::string* field : {&record.check, &record.subject, &record.message})
    std::getline(fields, *field, '\t');
  return record;
}

void Log::send(const Record& record) const {
  const std::string line = fmt::format("{}{}\t{}\t{}\n", static_cast<char>(record.kind), record.check,
                                       escaped(record.subject), escaped(record.message));
  if (write(pipe_, line.data(), line.size()) != std::ssize(line)) std::_Exit(EXIT_FAILURE);
}

bool Log::check(const std::string& name, const std::string& subject,
                const std::function<void()>& body) const {
  if (!wants(name)) return true;
  send({Record::kBegin, name, subject});
  try {
    body();
  } catch (const NotApplicable&) {
    return true;
  } catch (const std::exception& error) {
    send({Record::kFail, name, subject, error.what()});
    has_findings_ = true;
    return false;
  }
  send({Record::kPass, name, subject});
  return true;
}

}  // namespace keel::command
