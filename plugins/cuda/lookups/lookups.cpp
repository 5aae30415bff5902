// Finds look-ups, and makes their kernels.
#include <algorithm>
#include <set>

#include "device/queues.hpp"
#include "lookups/lookup.hpp"

namespace keel::cuda {
namespace {

using Parameters = LookupParameters<kMaxLookupWords>;
static_assert(sizeof(Parameters) <= 4096);

constexpr size_t kMostInputs = 8, kMostSlots = 96;
constexpr int kNoSlot = -1;

// The members, and the tensors that they read. Each tensor has a slot: a port's, or a member's output.
struct Tree {
  struct Slot {
    DType dtype;
    size_t port = 0;
    int word = -1;      // where a port's address goes,
    int64_t sizes = 0;  // or so many of its elements
    std::string label;  // of a member
    std::vector<int> inputs;
    std::function<void(Shapes&, int64_t*)> prepare;  // null for a port
  };

  std::vector<Slot> slots;  // the last is the result
  int words = 1;
  std::string code;
  std::string suspects;  // the members that can meet a fault
};

class Lookup {
 public:
  struct Plan {
    int64_t count;
    bool is_large;  // a tensor has more elements than 32 bits count
    std::span<int64_t> words;
  };

  Lookup(Tree tree, Edge output)
      : lanes_(has_lanes(output) ? kLookupLanes : 1),
        small_(compile(tree, false)),
        large_(compile(tree, true)),
        slots_(std::move(tree.slots)),
        words_(tree.words),
        site_(tree.suspects) {}

  // Shows each member's rule the call as if that were its own.
  Plan prepare(Shapes& shapes) const {
    Plan plan{0, false, shapes.allocate<int64_t>(words_)};
    std::ranges::fill(plan.words, 0);
    keel_shapes& call = *shapes.raw();
    const keel_shapes whole = call;
    keel_tensor tensors[kMostSlots];
    keel_output_shape stated[kMostSlots];
    for (size_t i = 0; i < slots_.size(); ++i) {
      const Tree::Slot& slot = slots_[i];
      if (slot.prepare) {
        const keel_tensor* inputs[kMostInputs];
        std::ranges::transform(slot.inputs, inputs,
                               [&](int input) { return input == kNoSlot ? nullptr : tensors + input; });
        stated[i].may_overwrite = 0;
        call = {.inputs = inputs,
                .outputs = stated + i,
                .input_count = static_cast<uint32_t>(slot.inputs.size()),
                .output_count = 1};
        try {
          slot.prepare(shapes, plan.words.data());
        } catch (const Error& error) {
          raise(error.code(), {slot.label, ": ", error.what()});
        }
        tensors[i] = describe(slot.dtype, {stated[i].dims, static_cast<size_t>(stated[i].rank)});
      } else {
        tensors[i] = *whole.inputs[slot.port];
        for (int64_t k = 0; k < slot.sizes; ++k) plan.words[slot.word + k] = Tensor(tensors + i).int_at(k);
      }
      plan.count = checked_product(Tensor(tensors + i).dims());
      plan.is_large |= plan.count > INT32_MAX;
    }
    call = whole;
    shapes.output(0).like(tensors + slots_.size() - 1);
    return plan;
  }

  void run(const Plan& plan, Frame& frame) const {
    Parameters p{plan.count / lanes_, frame.output(0).data(), site_.reporter(small_.gpu(), frame)};
    std::ranges::copy(plan.words, p.words);
    for (const Tree::Slot& slot : slots_) {
      if (slot.word >= 0 && slot.sizes == 0)
        p.words[slot.word] = static_cast<int64_t>(address_of(frame.input(slot.port).data()));
    }
    (plan.is_large ? large_ : small_).each(p, frame);
  }

 private:
  Program compile(const Tree& tree, bool large) const {
    const char* index = large ? "int64_t" : "int32_t";
    return {"lookups",
            text("look_up<", type_name(tree.slots.back().dtype), ", ", index, ", ", lanes_, ">"),
            text("LookupParameters<", tree.words, ">"),
            offsetof(Parameters, words) + tree.words * sizeof(int64_t),
            text("[&](IndexCheck& check, ", index, " element, int own) {\n    using Index = ", index, ";\n",
                 tree.code, "    return s", tree.slots.size() - 1, "(element, own);\n  }"),
            {.on_demand = large}};
  }

  int lanes_;
  Program small_, large_;
  std::vector<Tree::Slot> slots_;
  int words_;
  FaultSite site_;
};

class Finder {
 public:
  explicit Finder(Builder& builder) : builder_(builder) {}

  void run() {
    for (const Node node : builder_.nodes()) survey(node);
    for (const auto& [id, known] : known_) {
      const Edge output = known.node.output(0);
      for (size_t i = 0; i < output.reader_count(); ++i) {
        if (!known_.contains(output.reader(i).id())) stored_.insert(id);
      }
      if (output.is_graph_output()) stored_.insert(id);
    }
    // A look-up may repeat a node that has a kernel of its own, but must not cover it.
    std::vector<std::set<uint32_t>> trees;
    std::set<uint32_t> kept;
    for (const uint32_t root : stored_) {
      std::set<uint32_t> tree;
      collect(root, tree);
      if (is_worthwhile(tree)) {
        trees.push_back(std::move(tree));
      } else {
        kept.merge(tree);
      }
    }
    for (const std::set<uint32_t>& tree : trees) cover(tree, kept);
  }

 private:
  // What a node costs with all that it calls, counting each call.
  struct Cost {
    size_t words, slots;
  };
  struct Known {
    Node node;
    Member member;
    Cost cost;
  };

  static std::vector<Edge> inputs_of(Node node) {
    std::vector<Edge> inputs(node.input_count());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = node.input(i);
    return inputs;
  }

  // The member that computes `edge` for its readers, or null if they find it in memory.
  const Known* inner(Edge edge) const {
    const auto found = edge.producer() ? known_.find(edge.producer().id()) : known_.end();
    return found == known_.end() || stored_.contains(found->first) ? nullptr : &found->second;
  }

  // Members read only weights, sizes, the graph's integer inputs, and one another.
  void survey(Node node) {
    constexpr DTypes kIndices{DType::kInt32, DType::kInt64, DType::kBool};
    const std::vector<Edge> inputs = inputs_of(node);
    const auto is_known = [](Edge edge) { return !edge || edge.is_constant() || is_size(edge); };
    const auto is_source = [&](Edge edge) {
      if (edge && edge.rank() < 0) return false;
      return is_known(edge) ||
             (edge.producer() ? known_.contains(edge.producer().id()) : kIndices.contains(edge.dtype()));
    };
    if (!builder_.is_open(node) || node.output_count() != 1 || !node.output(0) || node.output(0).rank() < 0 ||
        inputs.size() > kMostInputs || !std::ranges::all_of(inputs, is_source))
      return;
    std::optional<Member> member;
    try {
      member = Member::of(builder_, node, 0);
    } catch (const Error&) {
      return;  // the node's own kernel will fail too, and name it
    }
    for (size_t i = 0; member && i < inputs.size(); ++i) {
      if (member->by_value[i] && !is_known(inputs[i])) return;
    }
    if (!member) return;
    const auto fits = [&](Cost& cost) {
      cost = {static_cast<size_t>(member->words), 1};
      for (const Edge input : inputs) {
        const Cost own = inner(input) ? inner(input)->cost
                                      : Cost{static_cast<size_t>(is_size(input) ? input.count() : 1), 1};
        cost = {cost.words + own.words, cost.slots + own.slots};
      }
      return cost.words < kMaxLookupWords && cost.slots <= kMostSlots;
    };
    Cost cost{};
    for (size_t i = 0; !fits(cost); ++i) {
      if (i == inputs.size()) return;
      if (inner(inputs[i])) stored_.insert(inputs[i].producer().id());
    }
    known_.emplace(node.id(), Known{node, std::move(*member), cost});
  }

  void collect(uint32_t id, std::set<uint32_t>& tree) const {
    tree.insert(id);
    for (const Edge input : inputs_of(known_.at(id).node)) {
      if (inner(input)) collect(input.producer().id(), tree);
    }
  }

  // Whether it spares a kernel, or a copy of a size to the device.
  bool is_worthwhile(const std::set<uint32_t>& tree) const {
    int saved = -1;
    for (const uint32_t id : tree) {
      const auto& [node, member, cost] = known_.at(id);
      saved += !member.is_view;
      for (size_t i = 0; i < node.input_count(); ++i) saved += !member.by_value[i] && is_size(node.input(i));
    }
    return saved > 0;
  }

  void cover(const std::set<uint32_t>& ids, const std::set<uint32_t>& kept) {
    const Edge output = known_.at(*ids.rbegin()).node.output(0);
    std::vector<Node> covered;
    for (const uint32_t id : ids) {
      if (!kept.contains(id) && builder_.is_open(known_.at(id).node)) covered.push_back(known_.at(id).node);
    }
    Setup setup(builder_, "Lookup", covered);
    Tree tree;
    std::map<std::pair<uint32_t, bool>, int> slots;  // by edge, and whether `prepare` reads its value
    const auto define = [&](Edge edge, bool by_value, Tree::Slot slot, const std::string& body) {
      const int index = slots[{edge.id(), by_value}] = static_cast<int>(tree.slots.size());
      tree.slots.push_back(std::move(slot));
      if (!by_value)
        tree.code += text("    const auto s", index, " = [&](Index i, int lane) -> ", type_name(edge.dtype()),
                          " {\n", body, "    };\n");
      return index;
    };
    const auto slot_of = [&](Edge edge, bool by_value) {
      if (const auto found = slots.find({edge.id(), by_value}); found != slots.end()) return found->second;
      Tree::Slot slot{edge.dtype(),
                      setup.add_input(edge.id(), by_value || is_size(edge) ? KEEL_PORT_VALUE : 0)};
      if (by_value) return define(edge, true, slot, "");
      slot.sizes = is_size(edge) ? edge.count() : 0;
      slot.word = std::exchange(tree.words, tree.words + std::max(static_cast<int>(slot.sizes), 1));
      const std::string elements = is_size(edge) ? text("(p.words + ", slot.word, ")")
                                                 : text("reinterpret_cast<const ", type_name(edge.dtype()),
                                                        "*>(p.words[", slot.word, "])");
      return define(edge, false, slot, text("      return (", elements, " + i)[lane];\n"));
    };
    for (const uint32_t id : ids) {
      const Node node = known_.at(id).node;
      Member member = Member::of(builder_, node, tree.words).value();
      tree.words += member.words;
      Tree::Slot slot{.dtype = node.output(0).dtype(),
                      .label = FaultSite::label_of(node),
                      .prepare = std::move(member.prepare)};
      if (node.op_type().starts_with("Gather") || node.is("Div") || node.is("Mod"))
        tree.suspects += text(tree.suspects.empty() ? "" : " or ", slot.label);
      std::string names;
      for (size_t i = 0; i < node.input_count(); ++i) {
        slot.inputs.push_back(node.input(i) ? slot_of(node.input(i), member.by_value[i]) : kNoSlot);
        if (node.input(i) && !member.by_value[i])
          names += text("      const auto& x", i, " = s", slot.inputs[i], ";\n");
      }
      define(node.output(0), false, std::move(slot), names + member.body);
    }
    setup.add_output(output.id());
    setup.create<Lookup>(std::move(tree), output);
  }

  Builder& builder_;
  std::map<uint32_t, Known> known_;  // by node id
  std::set<uint32_t> stored_;        // those whose output must reach memory
};

}  // namespace

void fuse_lookups(Builder& builder) { Finder(builder).run(); }

}  // namespace keel::cuda
