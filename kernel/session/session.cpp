#include "session/session.hpp"

#include "graph/analysis.hpp"
#include "partition/packing.hpp"
#include "planner/forecast.hpp"
#include "session/growth.hpp"
#include "session/native_op.hpp"

namespace keel::host {
namespace {

bool fits(const std::optional<std::vector<int64_t>>& wanted, Ints dims) {
  return !wanted ||
         std::ranges::equal(*wanted, dims, [](int64_t want, int64_t got) { return want < 0 || want == got; });
}

// An optional takes its item bare too.
bool has_type(const keel_tensor& value, Type type) {
  if (type->kind == KEEL_OPTIONAL && value.kind != KEEL_OPTIONAL) return has_type(value, type->item);
  if (value.kind != type->kind) return false;
  if (value.kind == KEEL_TENSOR) return value.dtype == type->dtype;
  const auto& items = value.handle->items;
  if (value.kind == KEEL_MAP)
    return items[0]->raw.dtype == type->dtype && has_type(items[1]->raw, type->item);
  return std::ranges::all_of(items, [&](const ValueRef& item) { return has_type(item->raw, type->item); });
}

void load_weights(Graph& graph, Runtime& runtime) {
  for (Edge& edge : graph.edges) {
    if (!edge.weight || edge.weight->value) continue;
    const Weight& stored = *edge.weight;
    ValueRef value = allocate_tensor(runtime.cpu().own_allocator(), stored.dtype, stored.dims, true);
    read_in_parallel(stored, value->raw.data, runtime.cpu().services()->thread_count);
    edge.weight = Weight::of(std::move(value));
  }
  for (Node& node : graph.nodes) {
    for (Subgraph& subgraph : node.subgraphs) load_weights(subgraph.graph, runtime);
  }
}

// Callers mostly list names in the model's order, so `guess` is tried first.
template <class At>
size_t find_name(const char* what, std::string_view name, size_t guess, size_t count, const At& at) {
  if (guess < count && at(guess).name == name) return guess;
  for (size_t i = 0; i < count; ++i) {
    if (at(i).name == name) return i;
  }
  std::vector<std::string> names(count);
  for (size_t i = 0; i < count; ++i) names[i] = at(i).name;
  fail("the model has no ", what, " '", name, "'", suggest(name, names));
}

}  // namespace

void declare_inputs(Graph& graph, std::span<const Declaration> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].dims) continue;
    const Ints dims = *inputs[i].dims;
    Analysis::set_shape(graph, graph.inputs[i], dims);
    // A lone integer or flag is a count or a condition.
    const bool integer = (sdk::kIntegers | sdk::DTypes{DType::kBool}).contains(dtype_of(inputs[i].type));
    graph.edges[graph.inputs[i]].on_host = integer && (dims.empty() || (dims.size() == 1 && dims[0] == 1));
  }
}

void check_declared(const Declaration& declared, const keel_tensor& given) {
  if (has_type(given, declared.type) && fits(declared.dims, sdk::Tensor(&given).dims())) return;
  const bool items_differ = given.kind != KEEL_TENSOR && given.kind == declared.type->kind;
  fail("input '", declared.name, "' is ", given.kind == KEEL_TENSOR ? "" : "a ", name_of(given),
       items_differ ? " of another type" : "", ", but the model takes ", declared.description());
}

Io::Io(Declaration declared) : Declaration(std::move(declared)), described(description()) {
  for (const std::string& dim_name : dim_names) dim_name_list.push_back(dim_name.c_str());
  raw = {sizeof raw,
         name.c_str(),
         type,
         described.c_str(),
         dims ? static_cast<int32_t>(dims->size()) : -1,
         dims ? dims->data() : nullptr,
         dim_name_list.data()};
}

Session::Session(std::shared_ptr<Runtime> runtime, Model model, std::string label)
    : runtime_(std::move(runtime)),
      label_(std::move(label)),
      metadata_(std::move(model.metadata)),
      empty_optional_(make_container(KEEL_OPTIONAL, {})),
      optional_edges_(model.optional_edges) {
  declare_inputs(model.graph, model.inputs);
  if (!model.optional_inputs.empty()) {
    load_weights(model.graph, *runtime_);
    original_ = model.graph;
  }
  executable_ = compile(model.graph);

  for (Declaration& input : model.inputs) inputs_.emplace_back(std::move(input));
  for (Declaration& input : model.optional_inputs) optional_inputs_.emplace_back(std::move(input));
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const Edge& edge = model.graph.edges[model.graph.outputs[i]];
    if (edge.type) model.outputs[i].type = edge.type;
    if (!model.outputs[i].type) invalid_model("output '", model.outputs[i].name, "' has no type");
    Io& output = outputs_.emplace_back(std::move(model.outputs[i]));
    if (!edge.shape || !optional_inputs_.empty()) continue;
    output.implied_dims.emplace();
    for (const Dim dim : *edge.shape) output.implied_dims->push_back(dim.is_constant() ? dim.value : -1);
  }

  for (const auto& [key, value] : metadata_.custom) {
    metadata_keys_.push_back(key.c_str());
    metadata_values_.push_back(value.c_str());
  }
  for (const std::string& file : metadata_.weight_files) weight_files_.push_back(file.c_str());
  raw_metadata_ = {sizeof raw_metadata_,
                   metadata_.producer_name.c_str(),
                   metadata_.producer_version.c_str(),
                   metadata_.graph_name.c_str(),
                   metadata_.graph_description.c_str(),
                   metadata_.domain.c_str(),
                   metadata_.description.c_str(),
                   metadata_.model_version,
                   metadata_keys_.size(),
                   metadata_keys_.data(),
                   metadata_values_.data(),
                   weight_files_.size(),
                   weight_files_.data()};
}

// Leaves the analysed graph in `graph`.
std::unique_ptr<Executable> Session::compile(Graph& graph) const {
  RuntimeOperators operators(*runtime_);
  auto executable =
      std::make_unique<Executable>(build_program(graph, *runtime_, operators, session_candidates(*runtime_)));
  // What evaluating constants needed is of no use to a run.
  runtime_->trim(*runtime_->cpu().own_allocator());
  return executable;
}

const Executable& Session::variant(const std::vector<bool>& overridden) const {
  const std::lock_guard lock(variants_mutex_);
  std::unique_ptr<Executable>& executable = variants_[overridden];
  if (executable) return *executable;
  Graph graph = original_;
  for (size_t i = 0; i < overridden.size(); ++i) {
    if (!overridden[i]) continue;
    const Io& input = optional_inputs_[i];
    graph.edges[optional_edges_[i]] = {input.name, input.type};
    graph.inputs.push_back(optional_edges_[i]);
    if (input.dims) Analysis::set_shape(graph, optional_edges_[i], *input.dims);
  }
  return *(executable = compile(graph));
}

const std::deque<Io>& Session::ios(keel_role role) const {
  return role == KEEL_INPUT ? inputs_ : role == KEEL_OUTPUT ? outputs_ : optional_inputs_;
}

size_t Session::input_index(std::string_view name, size_t guess) const {
  return find_name("input", name, guess, input_count(), [&](size_t i) -> const Io& { return input(i); });
}

size_t Session::output_index(std::string_view name, size_t guess) const {
  return find_name("output", name, guess, outputs_.size(),
                   [&](size_t i) -> const Io& { return outputs_[i]; });
}

void Session::check_input(size_t index, const keel_value& value) const {
  check_declared(input(index), value.raw);
  if (value.space() != kHost && !runtime_->find_owner(value.space()) &&
      !runtime_->route(value.space(), kHost).carrier) {
    fail("input '", input(index).name, "' is on ", name_of(value.space()),
         ", which no provider in this session can read");
  }
}

// Where every input has a fixed shape, preparing the kernels tells what the rules of analysis left open.
void Session::complete_output_shapes() const {
  std::vector<std::optional<keel_tensor>> inputs;
  for (const Io& input : inputs_) {
    if (!input.dims || std::ranges::count(*input.dims, -1) > 0 || !optional_inputs_.empty()) return;
    inputs.emplace_back(sdk::describe(dtype_of(input.type), *input.dims));
  }
  const Forecast known = forecast(executable_->program(), std::move(inputs));
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (const auto& dims = known.outputs[i]) outputs_[i].implied_dims.emplace(dims->begin(), dims->end());
  }
}

void Session::check_target(size_t index, const keel_value& value) const {
  // A model that cannot be prepared says so when it runs.
  std::call_once(output_shapes_completed_, [&] { guard([&] { complete_output_shapes(); }); });
  const Io& output = outputs_[index];
  require(!is_container(output.type) && dtype_of(output.type) != DType::kString, "output '", output.name,
          "' is ", name_of(output.type),
          ", which cannot be written into the caller's memory; bind it to a space");
  if (!has_type(value.raw, output.type) || !fits(output.implied_dims, value.tensor().dims())) {
    const Declaration implied{"", output.type, output.implied_dims, std::vector<std::string>(KEEL_MAX_RANK)};
    fail("output '", output.name, "' is ", implied.description(), ", but the tensor given for it is ",
         name_of(value.raw));
  }
  if (value.space() != kHost && !runtime_->route(kHost, value.space()).carrier)
    runtime_->owner(value.space());
}

void Session::run(Context& context, std::span<keel_value*> inputs, std::span<Request> requests) const {
  std::vector<ValueRef> wrapped;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].type->kind != KEEL_OPTIONAL) {
      require(inputs[i] != nullptr, "input '", inputs_[i].name, "' is missing; the model takes ",
              inputs_[i].described);
    } else if (!inputs[i]) {
      inputs[i] = empty_optional_.get();
    } else if (inputs[i]->raw.kind != KEEL_OPTIONAL) {
      inputs[i] =
          wrapped.emplace_back(make_container(KEEL_OPTIONAL, {ValueRef::share(&expose(*inputs[i]))})).get();
    }
  }
  const auto optional = inputs.subspan(inputs_.size());
  if (std::ranges::count(optional, nullptr) == std::ssize(optional)) {
    return executable_->run(context, inputs.first(inputs_.size()), requests);
  }
  const Executable& executable = variant({optional.begin(), optional.end()});
  executable.run(context, {inputs.begin(), std::remove(inputs.begin(), inputs.end(), nullptr)}, requests);
}

}  // namespace keel::host
