// From the int32 sums of a block to its IntegerOutput. Included once per target, after <hwy/highway.h>.
#if defined(KEEL_CPU_QUANTIZATION_INTEGER_OUTPUT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef KEEL_CPU_QUANTIZATION_INTEGER_OUTPUT_INL
#undef KEEL_CPU_QUANTIZATION_INTEGER_OUTPUT_INL
#else
#define KEEL_CPU_QUANTIZATION_INTEGER_OUTPUT_INL
#endif

#include <hwy/cache_control.h>

#include <cstring>

#include "quantization/bytes-inl.hpp"
#include "quantization/integer_gemm.hpp"
#include "simd/activation.hpp"
#include "simd/prefetch.hpp"

HWY_BEFORE_NAMESPACE();
namespace keel::cpu::HWY_NAMESPACE {

// Sums are kPanelColumns apart. Loops work on copies of members, which no store of a byte can change.
class Epilogue {
 public:
  Epilogue(const IntegerOutput& output, const IntegerBlock& block)
      : product_(splat(zero_of(output, output.coding)), is_signed(output)),
        sum_(splat(zero_of(output, output.sum_coding)), is_signed(output)),
        output_(output),
        column_(block.column),
        columns_(block.columns),
        element_size_(output.dtype == sdk::DType::kInt32 || output.dtype == sdk::DType::kFloat32 ? 4 : 1) {
    if (output.dtype == sdk::DType::kInt32) return;
    for (int64_t j = 0; j < kPanelColumns; j += kLanes) {
      store(hn::Div(columns_of(output.bias, j), splat(output.coding.scale)), bias_ + j);
    }
    scale_for(block.row);
    if (output.activation.kind != Activation::kClip || element_size_ != 1) return;
    const float scale = (output.residual ? output.sum_coding : output.coding).scale;
    const float high = output.activation.beta, low = std::min(output.activation.alpha, high);
    (output.residual ? sum_ : product_)
        .clip_to((scale < 0 ? high : low) / scale, (scale < 0 ? low : high) / scale);
  }

  // Fetches what `write` will touch, while the sums are computed.
  HWY_INLINE void prefetch(int64_t row, int64_t rows) const {
    for (int64_t at = corner(row); rows > 0; --rows, at += output_.stride) {
      for (int64_t byte = 0; byte < columns_ * element_size_; byte += KEEL_ALIGNMENT) {
        prefetch_to_write(static_cast<const char*>(output_.data) + at * element_size_ + byte);
      }
      if (output_.residual) hwy::Prefetch(output_.residual + at);
    }
  }

  HWY_INLINE void write(int64_t row, int64_t rows, const int32_t* sums) {
    if (output_.row_scale.step == 0) return write_alike(row, rows, sums);
    for (int64_t i = 0; i < rows; ++i) {
      scale_for(row + i);
      write_alike(row + i, 1, sums + i * kPanelColumns);
    }
  }

 private:
  static bool is_signed(const IntegerOutput& output) { return output.dtype == sdk::DType::kInt8; }
  static float zero_of(const IntegerOutput& output, ByteCoding coding) {
    return is_signed(output) ? static_cast<int8_t>(coding.zero) : coding.zero;
  }

  int64_t corner(int64_t row) const { return row * output_.stride + column_; }

  Floats columns_of(Each<float> values, int64_t j) const {
    return j < columns_ ? load_some(kFloats, values.from(column_ + j), columns_ - j) : splat(0);
  }

  void scale_for(int64_t row) {
    const Floats factor = splat(output_.alpha * output_.row_scale[row]);
    for (int64_t j = 0; j < kPanelColumns; j += kLanes) {
      const Floats scale = hn::Mul(factor, columns_of(output_.column_scale, j));
      store(hn::Div(scale, splat(output_.coding.scale)), scale_ + j);
    }
  }

  HWY_INLINE Floats real(const int32_t* sums, int64_t j) const {
    return hn::MulAdd(hn::ConvertTo(kFloats, hn::Load(kWords, sums + j)), load(scale_ + j), load(bias_ + j));
  }

  void write_alike(int64_t row, int64_t rows, const int32_t* sums) const {
    if (element_size_ == 4) return write_words(row, rows, sums);
    output_.residual ? write_sum_codes(row, rows, sums) : write_codes(row, rows, sums);
  }

  HWY_NOINLINE void write_words(int64_t row, int64_t rows, const int32_t* sums) const {
    const int64_t columns = columns_, stride = output_.stride;
    const bool is_real = output_.dtype == sdk::DType::kFloat32;
    float* const first = static_cast<float*>(output_.data) + corner(row);
    for (int64_t i = 0; i < rows; ++i, sums += kPanelColumns) {
      HWY_UNROLL(4)
      for (int64_t j = 0; j < columns; j += kLanes) {
        const Floats words = is_real ? real(sums, j) : hn::BitCast(kFloats, hn::Load(kWords, sums + j));
        store_some(words, kFloats, first + i * stride + j, columns - j);
      }
    }
    if (output_.activation.kind != Activation::kNone) {
      activate(output_.activation, first, first, columns, rows, stride);
    }
  }

  HWY_NOINLINE HWY_FLATTEN void write_codes(int64_t row, int64_t rows, const int32_t* sums) const {
    const Encoder encoder = product_;
    const int64_t columns = columns_, stride = output_.stride;
    uint8_t* to = static_cast<uint8_t*>(output_.data) + corner(row);
    for (; rows > 0; --rows, sums += kPanelColumns, to += stride) {
      for (int64_t j = 0; j < columns; j += kByteLanes) {
        const auto steps = [&](int v) HWY_ATTR { return real(sums, j + v * kLanes); };
        store_some(encoder.four_vectors(steps), kUnsignedBytes, to + j, columns - j);
      }
    }
  }

  HWY_NOINLINE HWY_FLATTEN void write_sum_codes(int64_t row, int64_t rows, const int32_t* sums) const {
    const Encoder product = product_, encoder = sum_;
    const int64_t columns = columns_, stride = output_.stride;
    const Floats product_scale = splat(product_scale_), residual_scale = splat(residual_scale_);
    const uint8_t shift = is_signed(output_) ? 128 : 0;
    const Floats residual_bias =
        hn::Mul(splat(-static_cast<float>(output_.residual_coding.zero ^ shift)), residual_scale);
    const uint8_t* from = output_.residual + corner(row);
    uint8_t* to = static_cast<uint8_t*>(output_.data) + corner(row);
    HWY_ALIGN uint8_t staged[kByteLanes];
    for (; rows > 0; --rows, sums += kPanelColumns, from += stride, to += stride) {
      for (int64_t j = 0; j < columns; j += kByteLanes) {
        const uint8_t* codes = from + j;
        if (shift != 0 || columns - j < kByteLanes) {
          const Bytes given = load_some(kUnsignedBytes, codes, columns - j);
          hn::Store(hn::Xor(given, hn::Set(kUnsignedBytes, shift)), kUnsignedBytes, staged);
          codes = staged;
        }
        const auto steps = [&](int v) HWY_ATTR {
          const Words code = hn::PromoteTo(kWords, hn::LoadU(kLaneBytes, codes + v * kLanes));
          const Floats other = hn::MulAdd(hn::ConvertTo(kFloats, code), residual_scale, residual_bias);
          return hn::MulAdd(product.round(real(sums, j + v * kLanes)), product_scale, other);
        };
        store_some(encoder.four_vectors(steps), kUnsignedBytes, to + j, columns - j);
      }
    }
  }

  HWY_ALIGN float scale_[kPanelColumns];
  HWY_ALIGN float bias_[kPanelColumns];
  Encoder product_, sum_;
  const IntegerOutput& output_;
  int64_t column_, columns_, element_size_;
  float product_scale_ = output_.coding.scale / output_.sum_coding.scale;
  float residual_scale_ = output_.residual_coding.scale / output_.sum_coding.scale;
};

}  // namespace keel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
