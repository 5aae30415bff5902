// A request's JSON. A tree of values would take 70 bytes for a number that is written in two, so each list
// under an input's "data" is left out of the tree, and goes straight into its tensor on a second pass.
#pragma once

#include <boost/json/monotonic_resource.hpp>
#include <boost/json/value.hpp>
#include <map>

#include "server/protocol/tensors.hpp"

namespace keel::server {

class Document {
 public:
  // What the tree holds for such a list.
  struct Stub {
    explicit Stub(const boost::json::array& list) : id(list[0].get_int64()), count(list[1].get_int64()) {}
    int64_t id;
    int64_t count;  // of the elements at any depth
  };

  struct Target {
    std::string name;  // for errors
    JsonTensor tensor;
  };
  using Targets = std::map<int64_t, Target>;  // by Stub::id

  // Both throw Refusal. `text` must outlive the document.
  Document(std::string_view text, size_t max_depth);
  void fill(Targets& targets) const;

  const boost::json::value& root() const { return root_; }

 private:
  std::string_view text_;
  size_t max_depth_;
  unsigned char room_[4096];  // enough for most trees
  boost::json::monotonic_resource memory_{room_};
  boost::json::value root_;
};

}  // namespace keel::server
