#include "model/model.hpp"

namespace keel::host {

std::string Declaration::description() const {
  std::string result = name_of(type);
  if (!dims) return result;
  result += '[';
  for (size_t i = 0; i < dims->size(); ++i) {
    result += text(i > 0 ? "," : "", (*dims)[i] >= 0        ? text((*dims)[i])
                                     : dim_names[i].empty() ? "?"
                                                            : dim_names[i]);
  }
  return result + ']';
}

}  // namespace keel::host
