#include "deployment/setting.hpp"

#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>

#include "deployment/limits.hpp"
#include "providers/system.hpp"

namespace keel::host {
namespace {

std::string read_text(const std::string& file) {
  std::ifstream stream(path_from(file), std::ios::binary);
  std::string all;
  for (std::string line; std::getline(stream, line);) all += stream.eof() ? line : line + '\n';
  if (!stream.eof())
    raise(KEEL_NOT_FOUND, {"cannot read ", file, ": ", std::generic_category().message(errno)});
  return all;
}

// YAML::Load ignores what follows the first document, and YAML::LoadAll never returns from a stray comma.
class SecondDocument : YAML::EventHandler {
 public:
  static std::optional<YAML::Mark> find(const std::string& yaml) {
    std::istringstream stream(yaml);
    YAML::Parser parser(stream);
    SecondDocument handler;
    parser.HandleNextDocument(handler);
    handler.content_.reset();
    // One that is empty, as after a final "---", does no harm if it is the last.
    if (parser.HandleNextDocument(handler) && !handler.content_ && parser.HandleNextDocument(handler)) {
      return handler.start_;
    }
    return handler.content_;
  }

 private:
  using Mark = YAML::Mark;
  using Style = YAML::EmitterStyle::value;

  void note(const Mark& mark) { content_ = content_.value_or(mark); }
  void OnDocumentStart(const Mark& mark) override { start_ = mark; }
  void OnDocumentEnd() override {}
  void OnNull(const Mark&, YAML::anchor_t) override {}
  void OnAlias(const Mark& mark, YAML::anchor_t) override { note(mark); }
  void OnScalar(const Mark& mark, const std::string&, YAML::anchor_t, const std::string&) override {
    note(mark);
  }
  void OnSequenceStart(const Mark& mark, const std::string&, YAML::anchor_t, Style) override { note(mark); }
  void OnSequenceEnd() override {}
  void OnMapStart(const Mark& mark, const std::string&, YAML::anchor_t, Style) override { note(mark); }
  void OnMapEnd() override {}

  Mark start_;
  std::optional<Mark> content_;
};

// `reference` is what stands between "${" and "}".
std::string variable(std::string_view reference) {
  const size_t split = reference.find(":-");
  const std::string name(reference.substr(0, split));
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  require(!name.empty() && std::ranges::all_of(name, is_letter) && reference.find("${") == reference.npos,
          "'${", reference, "}' is neither ${NAME} nor ${NAME:-default}");
  const auto value = environment_variable(name);
  if (split != reference.npos && (!value || value->empty())) return std::string(reference.substr(split + 2));
  if (!value) fail("the environment variable ", name, " is not set; set it, or write ${", name, ":-default}");
  return *value;
}

std::string expanded(std::string_view rest) {
  std::string result;
  for (size_t start = rest.find("${"); start != rest.npos; start = rest.find("${")) {
    result += rest.substr(0, start);
    if (start > 0 && rest[start - 1] == '$') {  // "$${" stands for "${"
      result += '{';
      rest.remove_prefix(start + 2);
      continue;
    }
    const size_t end = rest.find('}', start);
    require(end != rest.npos, "'", rest.substr(start), "' lacks its closing '}'");
    result += variable(rest.substr(start + 2, end - start - 2));
    rest.remove_prefix(end + 1);
  }
  return result.append(rest);
}

// yaml-cpp names what its grammar missed, which is seldom the mistake.
std::string advice_for(const YAML::Exception& error, std::string_view yaml) {
  if (const size_t space = yaml.find("\xc2\xa0"); space != yaml.npos) {
    return text("; line ", std::ranges::count(yaml.substr(0, space), '\n') + 1,
                " has a no-break space, as pasted text often does, which YAML does not take for a space");
  }
  if (yaml.find('\r') != yaml.npos && yaml.find('\n') == yaml.npos) {
    return "; its lines end in CR alone, so save it with LF or CRLF";
  }
  const std::string& what = error.msg;
  if (what == YAML::ErrorMsg::UNKNOWN_TOKEN) {
    return "; remove any ``` that was pasted with the text, and put quotes around a value that starts with @ "
           "or `";
  }
  if (what == YAML::ErrorMsg::END_OF_MAP_FLOW || what == YAML::ErrorMsg::END_OF_SEQ_FLOW) {
    return "; close each [ and {, and within them put quotes around \"${NAME}\"";
  }
  if (what.starts_with(YAML::ErrorMsg::INVALID_ESCAPE) || what == YAML::ErrorMsg::INVALID_HEX) {
    return "; within double quotes a backslash is an escape, so use single quotes or '/'";
  }
  const bool layout = what == YAML::ErrorMsg::END_OF_MAP || what == YAML::ErrorMsg::END_OF_SEQ ||
                      what == YAML::ErrorMsg::MAP_VALUE || what == YAML::ErrorMsg::BLOCK_ENTRY;
  return layout ? "; check the indentation, which takes spaces and no tabs, and that each key ends in ': '"
                : "";
}

}  // namespace

Setting Setting::load(const std::string& file) {
  const std::string yaml = read_text(file);
  const Setting nothing(file, {}, "", {});
  try {
    if (const auto excess = find_excess(yaml)) host::fail(nothing.place(excess->mark), ": ", excess->what);
    Setting root(file, YAML::Load(yaml), "the file", {});
    if (root.is_empty()) root.fail("the file is empty; list a model under 'models'");
    if (!root.is_mapping()) root.must_be("a mapping of keys to values");
    if (const auto second = SecondDocument::find(yaml)) {
      host::fail(root.place(*second), ": a second document starts here, but a deployment is one; ",
                 "check for '---' and the indentation");
    }
    return root;
  } catch (const YAML::Exception& error) {
    host::fail(nothing.place(error.mark), ": not valid YAML: ", error.msg, advice_for(error, yaml));
  }
}

std::string Setting::place(const YAML::Mark& mark) const {
  return mark.is_null() ? file_ : host::text(file_, ":", mark.line + 1, ":", mark.column + 1);
}

void Setting::must_be(std::string_view wanted) const {
  constexpr size_t kLongestShown = 60;
  std::string found = is_empty() ? "empty" : is_mapping() ? "a mapping" : "a list";
  if (node_.IsScalar()) {
    const std::string& written = node_.Scalar();
    found = written.size() > kLongestShown || written.find('\0') != written.npos ? "this text"
                                                                                 : "'" + written + "'";
  }
  fail(title_, " must be ", wanted, ", not ", found);
}

std::string Setting::scalar(std::string_view wanted) const {
  if (!node_.IsScalar() || node_.Scalar().find('\0') != std::string::npos) must_be(wanted);
  return located([&] { return expanded(node_.Scalar()); });
}

std::string Setting::text() const { return scalar("a single value"); }

bool Setting::flag() const {
  constexpr std::string_view kWanted = "true or false";
  bool flag = false;
  if (!YAML::convert<bool>::decode(YAML::Node(scalar(kWanted)), flag)) must_be(kWanted);
  return flag;
}

int64_t Setting::integer(int64_t least, int64_t most) const {
  const std::string wanted = host::text("a whole number from ", least, " to ", most);
  const std::string written = scalar(wanted);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(written.data(), written.data() + written.size(), number);
  if (error != std::errc() || *end != '\0' || number < least || number > most) must_be(wanted);
  return number;
}

std::chrono::nanoseconds Setting::duration() const {
  constexpr std::string_view kWanted = "a duration like 500us, 2ms, 1.5s or 2min";
  // The micro sign and the Greek letter look the same.
  constexpr std::pair<std::string_view, double> kNanoseconds[] = {
      {"ns", 1},         {"us", 1e3},     {"\u00b5s", 1e3}, {"\u03bcs", 1e3}, {"ms", 1e6},   {"s", 1e9},
      {"sec", 1e9},      {"second", 1e9}, {"seconds", 1e9}, {"m", 60e9},      {"min", 60e9}, {"minute", 60e9},
      {"minutes", 60e9}, {"h", 3600e9},   {"hour", 3600e9}, {"hours", 3600e9}};
  constexpr double kLongest = 1e18;  // 30 years, which can still be added to a clock's reading
  const std::string written = scalar(kWanted);
  double number = -1;
  std::string unit = std::from_chars(written.data(), written.data() + written.size(), number).ptr;
  std::erase(unit, ' ');
  std::ranges::transform(unit, unit.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (number == 0 && unit.empty()) return {};
  for (const auto& [name, scale] : kNanoseconds) {
    if (unit == name && number >= 0 && number * scale <= kLongest) {
      return std::chrono::nanoseconds(std::llround(number * scale));
    }
  }
  must_be(kWanted);
}

std::vector<int64_t> Setting::shape() const {
  std::vector<int64_t> dims;
  if (node_.IsSequence()) {
    for (const Setting& dim : items()) dims.push_back(dim.integer(0, std::numeric_limits<int32_t>::max()));
    return dims;
  }
  constexpr std::string_view kWanted = "a shape like [1, 16] or 1x16";
  const std::string written = scalar(kWanted);
  const char* end = written.data() + written.size();
  for (const char* next = written.data();;) {
    int32_t dim = 0;
    const auto [after, error] = std::from_chars(next, end, dim);
    if (error != std::errc() || dim < 0 || (after != end && *after != 'x')) must_be(kWanted);
    dims.push_back(dim);
    if (after == end) return dims;
    next = after + 1;
  }
}

std::vector<Setting> Setting::items() const {
  if (!is_empty() && !node_.IsSequence()) must_be("a list, in [ ] or with '- ' before each item");
  std::vector<Setting> items;
  for (const YAML::Node& item : node_) items.push_back({file_, item, "an item of " + title_, mark()});
  return items;
}

Setting::Members Setting::own_members() const {
  if (!is_empty() && !is_mapping()) must_be("a mapping of keys to values");
  Members members;
  for (const auto& entry : node_) {
    const Setting key(file_, entry.first, "a key", mark());
    if (!entry.first.IsScalar()) key.must_be("a name");
    const std::string& name = entry.first.Scalar();
    const auto [member, is_new] =
        members.emplace(name, Setting(file_, entry.second, "'" + name + "'", key.mark()));
    if (!is_new)
      key.fail("key '", name, "' is repeated; it is first on line ", member->second.key_mark_.line + 1);
  }
  return members;
}

Setting::Members Setting::members() const {
  // Depth first, and the first to set a key wins. Each mapping counts once, since aliases may form cycles.
  Members all;
  std::vector<YAML::Node> merged;
  for (std::vector<Setting> pending{*this}; !pending.empty();) {
    const Setting next = pending.back();
    pending.pop_back();
    if (std::ranges::any_of(merged, [&](const YAML::Node& node) { return node.is(next.node_); })) continue;
    merged.push_back(next.node_);
    Members own = next.own_members();
    if (const auto merge = own.extract("<<")) {
      const Setting& value = merge.mapped();
      const std::vector<Setting> sources = value.node_.IsSequence() ? value.items() : std::vector{value};
      for (auto source = sources.rbegin(); source != sources.rend(); ++source) pending.push_back(*source);
    }
    all.merge(own);
  }
  return all;
}

Setting::Members Setting::members(const std::vector<std::string>& known) const {
  Members all = members();
  for (const auto& [key, member] : all) {
    if (key.starts_with("x-") || std::ranges::find(known, key) != known.end()) continue;
    host::fail(place(member.key_mark_), ": unknown key '", key, "'", suggest(key, known));
  }
  return all;
}

}  // namespace keel::host
