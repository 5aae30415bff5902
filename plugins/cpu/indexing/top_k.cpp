// TopK. NaN counts as the largest number, the first of equal elements wins, and the result is always sorted.
#include <algorithm>

#include "indexing/order_key.hpp"
#include "operator.hpp"

namespace keel::cpu {
namespace {

// The better of two is the lesser.
struct Entry {
  uint64_t key;
  int64_t index;
  bool operator<(const Entry& other) const {
    return key < other.key || (key == other.key && index < other.index);
  }
};

// Keeps the best k of the entries that it is offered, in the order of their indices.
class Leaders {
 public:
  // A few are kept sorted. More pile up, and are thinned out whenever the pile is full.
  static constexpr int64_t kMostSorted = 32;
  static int64_t capacity(int64_t k) { return k <= kMostSorted ? k + 1 : 2 * k; }

  Leaders(Entry* memory, int64_t k) : entries_(memory), k_(k) {}

  // Returns the index of an entry that later ones must beat, if there is a new one, or else -1.
  int64_t offer(Entry entry) {
    if (k_ > kMostSorted) {
      entries_[size_++] = entry;
      return size_ == capacity(k_) ? thin_out() : -1;
    }
    int64_t place = size_;
    for (; place > 0 && entry.key < entries_[place - 1].key; --place) entries_[place] = entries_[place - 1];
    entries_[place] = entry;
    size_ = std::min(size_ + 1, k_);
    return size_ == k_ ? entries_[k_ - 1].index : -1;
  }

  const Entry* sorted() {
    if (k_ <= kMostSorted) return entries_;
    if (size_ > k_) thin_out();
    std::sort(entries_, entries_ + k_);
    return entries_;
  }

 private:
  int64_t thin_out() {
    std::nth_element(entries_, entries_ + k_ - 1, entries_ + size_);
    size_ = k_;
    return entries_[k_ - 1].index;
  }

  Entry* entries_;
  int64_t k_;
  int64_t size_ = 0;
};

// The input is [outer, size, inner], and each lane runs along its middle axis.
struct Lanes {
  int64_t count, size, inner, k;
  int64_t per_task;
  size_t worker_bytes;
};

// Most elements fall short of the bar, and are dismissed a block at a time.
template <class T, bool kLargest>
void scan(const T* lane, int64_t size, int64_t stride, Leaders& leaders) {
  constexpr int64_t kBlock = 16;
  const auto offer = [&](int64_t i) {
    const uint64_t key = order_key(lane[i * stride]);
    return leaders.offer({kLargest ? ~key : key, i});
  };
  int64_t i = 0, last = -1;
  while (i < size && last < 0) last = offer(i++);
  if (last < 0) return;
  T bar = lane[last * stride];
  const auto falls_short = [&](T value) { return kLargest ? value <= bar : value >= bar; };
  while (i < size) {
    const int64_t end = std::min(i + kBlock, size);
    if (stride == 1 && end - i == kBlock) {
      int dismissed = 0;
#pragma GCC unroll 1  // unrolled, it is no longer vectorised
      for (int64_t j = 0; j < kBlock; ++j) dismissed += falls_short(lane[i + j]);
      if (dismissed == kBlock) i = end;
    }
    for (; i < end; ++i) {
      if (falls_short(lane[i * stride])) continue;
      last = offer(i);
      if (last >= 0) bar = lane[last * stride];
    }
  }
}

// In a short lane, counting the elements that beat each one spares the branches of a sort.
constexpr int64_t kLongestRanked = 8;

template <class T>
const Entry* ranked(const T* lane, int64_t size, int64_t stride, bool largest, Entry* entries) {
  uint64_t keys[kLongestRanked];
  for (int64_t i = 0; i < size; ++i) keys[i] = order_key(lane[i * stride]) ^ (largest ? UINT64_MAX : 0);
  for (int64_t i = 0; i < size; ++i) {
    int64_t place = 0;
    for (int64_t j = 0; j < i; ++j) place += keys[j] <= keys[i];
    for (int64_t j = i + 1; j < size; ++j) place += keys[j] < keys[i];
    entries[place].index = i;
  }
  return entries;
}

template <class T>
const Entry* leading(const T* lane, const Lanes& lanes, bool largest, Entry* memory) {
  if (lanes.size <= kLongestRanked) return ranked(lane, lanes.size, lanes.inner, largest, memory);
  Leaders leaders(memory, lanes.k);
  (largest ? scan<T, true> : scan<T, false>)(lane, lanes.size, lanes.inner, leaders);
  return leaders.sorted();
}

class TopK {
 public:
  explicit TopK(Setup& node)
      : axis_(node.get_int("axis")), k_(node.get_int("k", 0)), largest_(node.get_int("largest", 1) != 0) {
    node.reads_value(1);
  }

  Lanes prepare(Shapes& shapes) const {
    constexpr int64_t kTaskElements = 8192;
    Dims dims = shapes.input(0).dims();
    const int axis = normalize_axis(axis_, dims.size());
    Lanes lanes{.size = dims[axis], .inner = product(Ints(dims).subspan(axis + 1))};
    lanes.k = dims[axis] = shapes.input(1) ? shapes.input(1).int_scalar() : k_;
    require(lanes.k >= 0 && lanes.k <= lanes.size, "k is ", lanes.k, ", but the axis has length ",
            lanes.size);
    shapes.output(0).set(dims);
    shapes.output(1).set(dims);
    lanes.count = product(Ints(dims).first(axis)) * lanes.inner;
    if (lanes.k == 0 || lanes.count == 0) return lanes;
    lanes.per_task = ceil_div(kTaskElements, lanes.size + 16 * lanes.k);
    lanes.worker_bytes =
        round_up(std::max(Leaders::capacity(lanes.k), kLongestRanked) * sizeof(Entry), KEEL_ALIGNMENT);
    shapes.add_workspace(lanes.worker_bytes * (lanes.count > lanes.per_task ? shapes.thread_count() : 1));
    return lanes;
  }

  void run(const Lanes& lanes, Frame& frame) const {
    frame.threads().parallel_for(ceil_div(lanes.count, lanes.per_task), [&](int64_t task, int worker) {
      auto* memory = frame.workspace<Entry>(worker * lanes.worker_bytes);
      const int64_t end = std::min((task + 1) * lanes.per_task, lanes.count);
      with_ordered_type(frame.input(0).dtype(), [&]<class T>(T) {
        for (int64_t lane = task * lanes.per_task; lane < end; ++lane) select<T>(lanes, lane, memory, frame);
      });
    });
  }

 private:
  template <class T>
  void select(const Lanes& lanes, int64_t lane, Entry* memory, const Frame& frame) const {
    const int64_t outer = lane / lanes.inner, inner = lane % lanes.inner;
    const T* from = frame.input(0).data<T>() + outer * lanes.size * lanes.inner + inner;
    const Entry* best = leading(from, lanes, largest_, memory);
    T* values = frame.output(0).data<T>();
    auto* indices = frame.output(1).data<int64_t>();
    for (int64_t i = 0, at = outer * lanes.k * lanes.inner + inner; i < lanes.k; ++i, at += lanes.inner) {
      if (values) values[at] = from[best[i].index * lanes.inner];
      if (indices) indices[at] = best[i].index;
    }
  }

  int64_t axis_, k_;
  bool largest_;
};

const Register<TopK> kTopK({"TopK", kFloats | kIntegers});

}  // namespace
}  // namespace keel::cpu
