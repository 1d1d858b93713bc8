// as_string and hash_bucket.
#include <algorithm>
#include <type_traits>

#include "text/format.h"
#include "text/hash.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/register_types.h"

namespace light {
namespace {

using namespace tensorflow;

static_assert(sizeof(ShortText) == sizeof(tstring) && TF_TSTR_SMALL == 0 &&
              ShortText::kCapacity == int{TF_TString_SmallCapacity});

constexpr size_t kChunk = 256;

template <typename T>
constexpr bool kIsNumber = std::is_constructible_v<double, T> && !std::is_same_v<T, bool>;

// The type of a value as core takes it.
template <typename T>
auto Widen(const T& value) {
  if constexpr (std::is_same_v<T, tstring>) {
    return std::string_view(value.data(), value.size());
  } else if constexpr (!kIsNumber<T>) {
    return std::conditional_t<std::is_same_v<T, bool>, bool, std::complex<double>>(value);
  } else if constexpr (std::is_integral_v<T>) {
    return std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>(value);
  } else {
    return double(std::conditional_t<sizeof(T) == 8, double, float>(value));
  }
}

// Calls visit(values, count, offset) for each chunk of a tensor, widened.
template <typename T, typename Visit>
void ForEachChunk(const Tensor& tensor, Visit visit) {
  using Wide = decltype(Widen(T()));
  const T* values = tensor.flat<T>().data();
  const size_t total = tensor.NumElements();
  for (size_t offset = 0; offset < total; offset += kChunk) {
    const size_t count = std::min(kChunk, total - offset);
    if constexpr (std::is_same_v<T, Wide>) {
      visit(values + offset, count, offset);
    } else {
      Wide wide[kChunk];
      for (size_t i = 0; i < count; ++i) wide[i] = Widen(values[offset + i]);
      visit(wide, count, offset);
    }
  }
}

// The same checks as the stock op's, with the same words.
absl::Status ReadStyle(OpKernelConstruction* context, Style& style) {
  bool scientific, shortest;
  std::string fill;
  TF_RETURN_IF_ERROR(context->GetAttr("precision", &style.precision));
  TF_RETURN_IF_ERROR(context->GetAttr("scientific", &scientific));
  TF_RETURN_IF_ERROR(context->GetAttr("shortest", &shortest));
  TF_RETURN_IF_ERROR(context->GetAttr("width", &style.width));
  TF_RETURN_IF_ERROR(context->GetAttr("fill", &fill));
  style.notation = shortest ? 'g' : scientific ? 'e' : 'f';
  style.flag = fill[0];

  const auto invalid = [](auto... parts) {
    return absl::InvalidArgumentError(absl::StrCat(parts...));
  };
  const DataType type = context->input_type(0);
  if (type == DT_BOOL || DataTypeIsInteger(type)) {
    const std::string rest = " not supported for datatype " + DataTypeString(type);
    if (scientific || shortest) return invalid("scientific and shortest format", rest);
    if (style.precision >= 0) return invalid("precision", rest);
  }
  if (fill.size() > 1) return invalid("Fill string must be one or fewer characters");
  if (scientific && shortest) return invalid("Cannot select both scientific and shortest notation");
  if (fill.find_first_not_of(" +-0#") != fill.npos) {
    return invalid("Fill argument not supported: \"", fill, "\"");
  }
  return absl::OkStatus();
}

template <typename T>
class AsString : public OpKernel {
 public:
  explicit AsString(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, ReadStyle(context, style_));
  }

  void Compute(OpKernelContext* context) override {
    const Tensor& input = context->input(0);
    if (std::is_same_v<T, tstring> && style_.width <= 0) return context->set_output(0, input);
    Tensor* output;
    OP_REQUIRES_OK(context, context->allocate_output(0, input.shape(), &output));
    tstring* const texts = output->flat<tstring>().data();
    Formatter format(style_);
    ForEachChunk<T>(input, [&](const auto* values, size_t count, size_t offset) {
      tstring* out = texts + offset;
      if constexpr (kIsNumber<T>) {
        if (format.TryAll(values, count, reinterpret_cast<ShortText*>(out))) return;
      }
      for (size_t i = 0; i < count; ++i) {
        if (out[i].empty()) out[i] = format(values[i]);
      }
    });
  }

 private:
  Style style_;
};

template <typename T>
class HashBucket : public OpKernel {
 public:
  explicit HashBucket(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("num_buckets", &count_));
  }

  void Compute(OpKernelContext* context) override {
    const Tensor& input = context->input(0);
    Tensor* output;
    OP_REQUIRES_OK(context,
                   context->forward_input_or_allocate_output({0}, 0, input.shape(), &output));
    int64_t* const out = output->flat<int64_t>().data();
    const Buckets buckets(count_);
    Formatter format({});
    ForEachChunk<T>(input, [&](const auto* values, size_t count, size_t offset) {
      if constexpr (!kIsNumber<T>) {
        for (size_t i = 0; i < count; ++i) out[offset + i] = buckets.Of(format(values[i]));
      } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, uint64_t>) {
        const auto* ids = reinterpret_cast<const int64_t*>(values);
        const int64_t of_smallest = buckets.Of("-9223372036854775808");
        LIGHT_SIMD(HashIntegers)(ids, count, buckets, of_smallest, out + offset);
      } else {
        ShortText texts[kChunk];
        format.TryAll(values, count, texts);
        for (size_t i = 0; i < count; ++i) {
          const std::string_view text = texts[i].view();
          out[offset + i] = buckets.Of(text.empty() ? format(values[i]) : text);
        }
      }
    });
  }

 private:
  int64_t count_;
};

constexpr char kTypes[] = "T: {realnumbertype, complex64, complex128, bool, string}";

REGISTER_OP("LightAsString")
    .Input("input: T")
    .Output("output: string")
    .Attr(kTypes)
    .Attr("precision: int = -1")
    .Attr("scientific: bool = false")
    .Attr("shortest: bool = false")
    .Attr("width: int = -1")
    .Attr("fill: string = ''")
    .SetShapeFn(shape_inference::UnchangedShape);

REGISTER_OP("LightHashBucket")
    .Input("input: T")
    .Output("output: int64")
    .Attr(kTypes)
    .Attr("num_buckets: int >= 1")
    .SetShapeFn(shape_inference::UnchangedShape);

#define LIGHT_REGISTER(T)                                                                    \
  REGISTER_KERNEL_BUILDER(Name("LightAsString").Device(DEVICE_CPU).TypeConstraint<T>("T"),   \
                          AsString<T>);                                                      \
  REGISTER_KERNEL_BUILDER(Name("LightHashBucket").Device(DEVICE_CPU).TypeConstraint<T>("T"), \
                          HashBucket<T>);
TF_CALL_POD_STRING_TYPES(LIGHT_REGISTER)

}  // namespace
}  // namespace light
