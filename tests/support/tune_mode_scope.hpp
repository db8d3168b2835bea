#pragma once

#include <smelt/smelt.hpp>

class TuneModeScope {
 public:
  explicit TuneModeScope(smelt::TuneMode mode) { smelt::set_tune_mode(mode); }
  TuneModeScope(const TuneModeScope&) = delete;
  TuneModeScope& operator=(const TuneModeScope&) = delete;
  ~TuneModeScope() { smelt::set_tune_mode(usual_); }

 private:
  smelt::TuneMode usual_ = smelt::tune_mode();
};
