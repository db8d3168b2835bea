// Resize and Upsample. The usual modes are Smelt's `interpolate`; the others read through a table for each axis.
#pragma once

#include "smelt/io/onnx/operators/common.hpp"

namespace smelt::io::onnx {

class Resizing {
 public:
  explicit Resizing(const Call& call)
      : call_(call),
        x_(call[0]),
        is_old_(call.opset < 11 || x_.caller() == "Upsample"),
        mode_(call.choice("mode", {"nearest", "linear", "bilinear", "cubic"})),
        transform_(is_old_ ? "asymmetric"
                           : call.choice("coordinate_transformation_mode",
                                         {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                          "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(is_old_ ? "floor"
                          : call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        steepness_(call.real("cubic_coeff_a", -0.75)) {
    for (const std::int64_t extent : x_.shape()) axes_.push_back({extent, extent});
    const core::Vector<int> chosen = chosen_axes(call);
    if (!is_old_ && call.has(3) && call[3].shape().numel() > 0) {
      take_sizes(chosen);
    } else {
      take_scales(chosen);
    }
    if (is_cropping()) take_region(chosen);
  }

  Value run() const {
    Integers extents;
    for (const Axis& axis : axes_) extents.push_back(axis.output);
    if (Shape(extents).numel() == 0) return broadcast_to(x_.literal(0), extents);
    if (x_.shape().numel() == 0) core::fail("the input {} has no elements to resize", x_.shape());
    if (mode_ != "nearest" && x_.dtype() == DType::boolean) core::fail("only the mode nearest takes bool");
    const bool is_rounded = mode_ != "nearest" && !core::is_float(x_.dtype());
    Value y = is_rounded ? cast(x_, size_of(x_.dtype()) == 1 ? DType::f32 : DType::f64) : x_;
    if (is_usual()) {
      y = ops::Interpolate{usual_options(Integers(extents.begin() + 2, extents.end()))}.lower(y);
    } else {
      for (int axis = y.rank() - 1; axis >= 0; --axis) y = resized(y, axis);
      for (int axis = 0; axis < y.rank() && is_cropping(); ++axis) y = extrapolated(y, axis);
    }
    return cast(is_rounded ? map(MapOp::round, y) : y, x_.dtype());
  }

 private:
  struct Axis {
    std::int64_t input = 0;
    std::int64_t output = 0;
    double scale = 1;
    double exact_output = static_cast<double>(input);  // before it is rounded
    double start = 0;                                  // of the region, as a share of the axis
    double end = 1;

    bool is_whole() const { return exact_output == static_cast<double>(output); }
    bool stays() const { return scale == 1 && start == 0 && end == 1; }
  };

  bool is_cropping() const { return transform_ == "tf_crop_and_resize"; }

  void set_scale(Axis& axis, double scale, double rounded_output) const {
    if (!(scale > 0 && rounded_output <= INT32_MAX))
      core::fail("the scale {} is out of range for {}", scale, x_.shape());
    axis = {axis.input, static_cast<std::int64_t>(rounded_output), scale, scale * static_cast<double>(axis.input)};
  }

  void take_scales(const core::Vector<int>& chosen) {
    const Reals scales = counted(call_.has("scales") ? call_.reals("scales") : call_.read_reals(is_old_ ? 1 : 2),
                                 "scales", std::ssize(chosen));
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      // The product is rounded to f32, as in ONNX's inference of shapes, so that 0.7 of 10 is 7.
      Axis& axis = axes_[chosen[i]];
      const double product = scales[i] * static_cast<double>(axis.input);
      set_scale(axis, scales[i], product < 0x1p24 ? static_cast<float>(product) : product);
    }
  }

  void take_sizes(const core::Vector<int>& chosen) {
    const Integers sizes = counted(call_.read_integers(3), "sizes", std::ssize(chosen));
    Reals scales;
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      const auto size = static_cast<double>(ops::at_least(x_, "size", sizes[i], 0));
      Axis& axis = axes_[chosen[i]];
      axis = {axis.input, sizes[i], size / static_cast<double>(std::max<std::int64_t>(axis.input, 1)), size};
      scales.push_back(axis.scale);
    }
    const std::string_view policy = call_.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (policy == "stretch") return;
    std::sort(scales.begin(), scales.end());
    const double scale = policy == "not_larger" ? scales.front() : scales.back();
    for (const int axis : chosen) set_scale(axes_[axis], scale, scale * static_cast<double>(axes_[axis].input) + 0.5);
  }

  void take_region(const core::Vector<int>& chosen) {
    const Reals region = counted(call_.read_reals(1), "roi", 2 * std::ssize(chosen));
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      axes_[chosen[i]].start = region[i];
      axes_[chosen[i]].end = region[chosen.size() + i];
      if (!std::isfinite(region[i] - region[chosen.size() + i])) core::fail("the roi must be finite");
    }
  }

  bool is_usual() const {
    if (x_.rank() < 3 || x_.rank() > 5 || !axes_[0].stays() || !axes_[1].stays()) return false;
    for (const Axis& axis : axes_) {
      if (!axis.is_whole() || (axis.scale < 1 && call_.flag("antialias"))) return false;
      if (axis.output == 1 && axis.input > 1 && transform_ == "pytorch_half_pixel") return false;
    }
    if (mode_ == "nearest") return transform_ == "asymmetric" && rounding_ == "floor";
    if (mode_ == "cubic" && (x_.rank() != 4 || steepness_ != -0.75 || call_.flag("exclude_outside"))) return false;
    return !transform_.starts_with("tf_");
  }

  InterpolateOptions usual_options(const Integers& size) const {
    if (mode_ == "nearest") return {.size = size};
    return {.size = size,
            .mode = mode_ == "cubic" ? InterpolateMode::bicubic : InterpolateMode::linear,
            .align_corners = transform_ == "align_corners",
            .asymmetric = transform_ == "asymmetric"};
  }

  /// Where a pixel of the result lies in the input. Dividing last keeps whole numbers and ties exact.
  double source_of(const Axis& axis, std::int64_t pixel) const {
    const auto at = static_cast<double>(pixel);
    const auto input = static_cast<double>(axis.input);
    if (transform_ == "asymmetric") return at * input / axis.exact_output;
    if (transform_ == "align_corners" || is_cropping()) {
      const double span = (axis.end - axis.start) * (input - 1);
      if (axis.exact_output > 1) return axis.start * (input - 1) + at * span / (axis.exact_output - 1);
      return is_cropping() ? axis.start * (input - 1) + span / 2 : 0;
    }
    const double centre = (at + 0.5) * input / axis.exact_output;
    if (transform_ == "tf_half_pixel_for_nn") return centre;
    if (transform_ == "pytorch_half_pixel" && axis.output == 1) return 0;
    if (transform_ != "half_pixel_symmetric") return centre - 0.5;
    return (at + 0.5 - static_cast<double>(axis.output) / 2) * input / axis.exact_output + (input - 1) / 2;
  }

  static std::int64_t clamped(const Axis& axis, double pixel) {
    return std::clamp<std::int64_t>(core::Number::of(DType::i64, pixel).integer, 0, axis.input - 1);
  }

  double nearest_to(double source) const {
    if (rounding_ == "floor") return std::floor(source);
    if (rounding_ == "ceil") return std::ceil(source);
    return rounding_ == "round_prefer_ceil" ? std::floor(source + 0.5) : std::ceil(source - 0.5);
  }

  /// A triangle, or Keys's cubic.
  double filter(double distance) const {
    const double t = std::abs(distance);
    const double a = steepness_;
    if (mode_ != "cubic") return std::max(1 - t, 0.0);
    return t <= 1 ? ((a + 2) * t - (a + 3)) * t * t + 1 : t < 2 ? a * (t - 1) * (t - 2) * (t - 2) : 0;
  }

  Value resized(Value x, int number) const {
    const Axis& axis = axes_[number];
    if (axis.stays()) return x;
    // Antialiasing widens the filter by as much as the axis shrinks.
    const double sharpness = call_.flag("antialias") ? std::min(axis.scale, 1.0) : 1;
    const double reach = mode_ == "nearest" ? 0.5 : std::ceil((mode_ == "cubic" ? 2 : 1) / sharpness);
    if (2 * reach * static_cast<double>(axis.output) > 0x1p24) core::fail("axis {} needs over 2^24 taps", number);
    const auto taps = static_cast<std::int64_t>(2 * reach);
    call_.builder.allowance.spend_numbers(taps * axis.output);
    const bool excludes_outside = call_.flag("exclude_outside");
    Integers picks;
    Reals weights;
    for (std::int64_t pixel = 0; pixel < axis.output; ++pixel) {
      const double source = source_of(axis, pixel);
      if (mode_ == "nearest") {
        picks.push_back(clamped(axis, nearest_to(source)));
        continue;
      }
      double total = 0;
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        const double place = std::floor(source) - reach + 1 + static_cast<double>(tap);
        picks.push_back(clamped(axis, place));
        const bool is_left_out = excludes_outside && place != static_cast<double>(picks.back());
        total += weights.emplace_back(is_left_out ? 0 : filter((place - source) * sharpness));
      }
      for (auto weight = weights.end() - taps; weight != weights.end() && total != 0; ++weight) *weight /= total;
    }
    const Value picked = take(call_.builder, x, number, picks);
    if (mode_ == "nearest") return picked;
    const ops::Unflatten by_pixel{number, {axis.output, taps}};
    const Value factors = along(call_.builder.reals(widen(x).dtype(), weights), number, x.rank());
    return squeeze(sum(by_pixel.lower(widen(picked)) * by_pixel.lower(factors), {number + 1}), number + 1);
  }

  Value extrapolated(Value y, int number) const {
    const Axis& axis = axes_[number];
    if (axis.stays()) return y;
    Integers is_outside;
    for (std::int64_t pixel = 0; pixel < axis.output; ++pixel) {
      const double source = source_of(axis, pixel);
      is_outside.push_back(source < 0 || source > static_cast<double>(axis.input - 1) ? 1 : 0);
    }
    return where(along(call_.builder.integers(is_outside), number, y.rank()) > 0, call_.real("extrapolation_value", 0),
                 y);
  }

  const Call& call_;
  Value x_;
  bool is_old_;  // it has only scales, and no choice of coordinates
  std::string_view mode_;
  std::string_view transform_;
  std::string_view rounding_;
  double steepness_;
  core::Vector<Axis> axes_;
};

inline Value resize(const Call& call) { return Resizing(call).run(); }

inline constexpr Operator resizing_operators[] = {
    {"Resize", 4, Takes::anything,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     resize},
    {"Upsample", 2, Takes::anything, "mode scales", resize},
};

}  // namespace smelt::io::onnx
