// Kernels in which each output depends on one element of each input.
#pragma once

#include "kernels/packs.cuh"

namespace keel::cuda {

// Applies a functor of two elements, and reports an integer that it would divide by zero.
template <class Functor, class T>
__device__ auto checked(const FaultReporter& fault, T a, T b) {
  if constexpr (requires { Functor::divides_by_zero(a, b); }) {
    if (Functor::divides_by_zero(a, b)) report(fault, Fault::kDivisionByZero);
  }
  return Functor{}(a, b);
}

// `formula` is generated code. It gets a function that reads an input, and returns one that computes a lane.
template <class T, int kLanes, int kInputs, class Formula>
__device__ void evaluate_packs(const FormulaParameters<kInputs>& p, const Formula& formula) {
  const auto compute = [&](int64_t i) {
    int64_t offsets[kInputs] = {};
    p.box.split(i * kLanes, [&](int axis, int64_t position) {
      repeat<kInputs>([&](int input) { offsets[input] += position * p.inputs[input].strides.along[axis]; });
    });
    const auto lane = formula([&](auto type, int input) {
      const auto* first = static_cast<const decltype(type)*>(p.inputs[input].data) + offsets[input];
      if (kLanes == 1 || p.inputs[input].strides.along[p.box.rank - 1] != 0) return read_pack<kLanes>(first);
      Pack<decltype(type), kLanes> repeated;
      repeat<kLanes>([&, value = *first](int e) { repeated.at[e] = value; });
      return repeated;
    });
    Pack<T, kLanes> result;
    repeat<kLanes>([&](int e) { result.at[e] = lane(e); });
    return result;
  };
  each(p.count, compute, [&](int64_t i, const Pack<T, kLanes>& result) {
    write_pack(static_cast<T*>(p.output) + i * kLanes, result);
  });
}

template <class T, int kLanes, int kInputs, class Formula>
__device__ void evaluate(const FormulaParameters<kInputs>& p, const Formula& formula) {
  p.packed ? evaluate_packs<T, kLanes>(p, formula) : evaluate_packs<T, 1>(p, formula);
}

template <class T, class Activation>
__device__ void finish(const FinishParameters& p) {
  evaluate<T, kLanesOf<T>>(p.terms, [&](const auto& read) {
    decltype(read(T{}, 0)) terms[FinishParameters::kTerms] = {};
    repeat<FinishParameters::kTerms>([&](int k) {
      if (p.terms.inputs[k].data) terms[k] = read(T{}, k);
    });
    return [=, &p](int lane) {
      Wide<T> sum = 0;
      repeat<FinishParameters::kTerms>([&](int k) { sum += p.factors[k] * widen(terms[k].at[lane]); });
      return cast<T>(apply<Activation>(p.activation, sum));
    };
  });
}

template <class T, class Scale, class Moment, class Activation>
__device__ void batch_norm(const BatchNormParameters& p) {
  generate<T>(p.count, p.output, [&](int64_t i) {
    int64_t rest = i;
    p.inner.take(rest);
    const int64_t c = p.channels.take(rest);
    const auto factor = load<Scale>(p.scale, c) / std::sqrt(load<Moment>(p.variance, c) + p.epsilon);
    return apply<Activation>(
        p.activation, (load<T>(p.input, i) - load<Moment>(p.mean, c)) * factor + load<Scale>(p.bias, c));
  });
}

template <class T>
__device__ void range(const RangeParameters& p) {
  generate<T>(p.count, p.output, [&](int64_t i) {
    if constexpr (Integer<T>) {
      return Add{}(p.integer_start, Mul{}(i, p.integer_delta));
    } else {
      return p.real_start + static_cast<double>(i) * p.real_delta;
    }
  });
}

}  // namespace keel::cuda
